/* Saves this process's registers and stack after every instruction of some real work, and walks each saved
 * stack. The truth is a shadow stack, kept by watching calls and returns, that owes nothing to unwind tables.
 */
#include "tests/unit/unwind/surroundings.h"

#ifdef __x86_64__
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define TRAP_FLAG 0x100
#define MAX_CALLS 256
#define LONGEST_CALL_BYTES 8
/* Code that runs between steps must not call into the sanitizer, which the step may have interrupted. */
#define BETWEEN_STEPS __attribute__((no_sanitize("address", "undefined")))

struct call {
    uint64_t slot;
    uint64_t return_address;
};

/* A signal handler has no argument to find its state by. */
static struct stepping {
    struct surroundings *around;
    uint64_t stack_top;
    struct call calls[MAX_CALLS];
    size_t call_count;
    uint64_t last_pc;
    uint64_t last_sp;
    size_t steps;
    size_t wrong_steps;
    uint64_t first_wrong_pc;
} stepping;

static int add_library(struct dl_phdr_info *library, size_t size G_GNUC_UNUSED, void *around)
{
    const char *path = *library->dlpi_name ? library->dlpi_name : "/proc/self/exe";
    AUTO(object_file)
    object =
        *path == '/' ? object_file_open(open(path, O_RDONLY), path, -1, NULL) : object_file_open_vdso(NULL);
    AUTO(unwind_table) table = unwind_table_build(object, NULL);
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        uint64_t start = library->dlpi_addr + segment->p_vaddr;
        struct code_region region = {start, start + segment->p_memsz, segment->p_offset, .kind = REGION_FILE};
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            surroundings_add(around, region, table);
    }
    return 0;
}

BETWEEN_STEPS static uint64_t word_at(uint64_t address)
{
    return *(const volatile uint64_t *)address; /* NOLINT(*-int-to-ptr) */
}

BETWEEN_STEPS static void save(struct surroundings *around, const greg_t *registers)
{
    static const int by_dwarf_number[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                          REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                          REG_R12, REG_R13, REG_R14, REG_R15};
    for (size_t i = 0; i < G_N_ELEMENTS(by_dwarf_number); i++)
        around->walk.registers.general[i] = (uint64_t)registers[by_dwarf_number[i]];
    around->walk.registers.pc = (uint64_t)registers[REG_RIP];
    around->saved_address = ((uint64_t)registers[REG_RSP] - RED_ZONE_BYTES) & -(uint64_t)WALK_WINDOW_BYTES;
    around->saved_size = MIN(stepping.stack_top - around->saved_address, SAVED_BYTES);
    for (size_t offset = 0; offset < around->saved_size; offset += 8)
        *(uint64_t *)(around->saved + offset) = word_at(around->saved_address + offset);
}

/* A call pushes the address of the next instruction and goes elsewhere. */
static void follow_calls(uint64_t pc, uint64_t sp)
{
    while (stepping.call_count > 0 && stepping.calls[stepping.call_count - 1].slot < sp)
        stepping.call_count--;
    if (sp == stepping.last_sp - 8 && word_at(sp) - stepping.last_pc - 1 < LONGEST_CALL_BYTES &&
        word_at(sp) != pc && stepping.call_count < MAX_CALLS)
        stepping.calls[stepping.call_count++] = (struct call){sp, word_at(sp)};
    stepping.last_pc = pc;
    stepping.last_sp = sp;
}

static void on_step(int number G_GNUC_UNUSED, siginfo_t *info G_GNUC_UNUSED, void *context)
{
    struct surroundings *around = stepping.around;
    save(around, ((ucontext_t *)context)->uc_mcontext.gregs);
    uint64_t pc = around->walk.registers.pc;
    follow_calls(pc, around->walk.registers.general[REGISTER_SP]);
    bool is_right = surroundings_walk(around) == WALK_WHOLE && around->walk.depth > stepping.call_count;
    for (size_t i = 1; is_right && i <= stepping.call_count; i++)
        is_right =
            surroundings_frame(around, i) == stepping.calls[stepping.call_count - i].return_address - 1;
    stepping.steps++;
    if (!is_right && stepping.wrong_steps++ == 0)
        stepping.first_wrong_pc = pc;
}

static int compare_texts(const void *a, const void *b)
{
    return g_ascii_strcasecmp(*(char *const *)a, *(char *const *)b);
}

/* Lazy binding through the PLT, callbacks, large frames, variable frames and the vDSO. Long numbers go
 * through
 * __mpn_addmul_1, whose frame glibc 2.36 describes wrongly. */
static void work_in_libc(void)
{
    const char *texts[] = {"pear", "Apple", "fig", "quince", "Date"};
    char line[128];
    struct timespec now;
    qsort(texts, G_N_ELEMENTS(texts), sizeof(texts[0]), compare_texts);
    (void)snprintf(line, sizeof(line), "%2$s %1$40ld", strtol("-2500", NULL, 10), texts[0]);
    (void)snprintf(line, sizeof(line), "%g", strtod("1.234567890123456789012345678901234567890e-200", NULL));
    /* Stepping is so slow that a precise clock would be updated during every read, and try for ever. */
    clock_getres(CLOCK_MONOTONIC, &now);
}

/* The libraries are opened by name, so that building needs none of their headers. */
static struct {
    void (*read_number)(void *number, const char *digits, int base);
    void (*power_modulo)(void *result, const void *base, const void *exponent, const void *modulus);
    void (*digest)(int algorithm, void *digest, const void *bytes, size_t size);
    void (*start_sha3)(void *context);
    void (*add_to_sha3)(void *context, size_t size, const void *bytes);
    int (*encrypt)(void *context, void *out, int *out_size, const void *in, int size);
    void *cipher;
    uint64_t numbers[3][2];
    uint64_t bytes[2][128];
} crypto;

static void *function_of(const char *library, const char *name)
{
    void *function = dlsym(dlopen(library, RTLD_NOW), name);
    if (!function)
        print_error("%s, which scripts/setup installs, is missing or has no %s\n", library, name);
    assert_non_null(function);
    return function;
}

static void prepare_crypto(void)
{
    const char *ssl = "libcrypto.so.3", *gmp = "libgmp.so.10", *gcrypt = "libgcrypt.so.20";
    crypto.read_number = function_of(gmp, "__gmpz_init_set_str");
    crypto.power_modulo = function_of(gmp, "__gmpz_powm");
    crypto.digest = function_of(gcrypt, "gcry_md_hash_buffer");
    crypto.start_sha3 = function_of("libnettle.so.8", "nettle_sha3_256_init");
    crypto.add_to_sha3 = function_of("libnettle.so.8", "nettle_sha3_256_update");
    crypto.encrypt = function_of(ssl, "EVP_EncryptUpdate");
    ((const char *(*)(const char *))function_of(gcrypt, "gcry_check_version"))(NULL);
    crypto.cipher = ((void *(*)(void))function_of(ssl, "EVP_CIPHER_CTX_new"))();
    const void *method = ((const void *(*)(void))function_of(ssl, "EVP_aes_128_gcm"))();
    int (*begin)(void *, const void *, const void *, const void *) = function_of(ssl, "EVP_EncryptInit");
    assert_int_equal(begin(crypto.cipher, method, crypto.bytes[0], crypto.bytes[0]), 1);
    g_autofree char *digits = g_strnfill(150, '7');
    crypto.read_number(crypto.numbers[0], digits + 1, 10);
    crypto.read_number(crypto.numbers[1], "5", 10);
    crypto.read_number(crypto.numbers[2], digits, 10);
}

/* GMP and Nettle have no descriptions of their assembly, and those of the other two rest on odd registers. */
static void work_in_crypto(void)
{
    enum {
        GCRYPT_SHA512 = 10
    };
    int size = 0;
    crypto.encrypt(crypto.cipher, crypto.bytes[1], &size, crypto.bytes[0], sizeof(crypto.bytes[0]));
    crypto.digest(GCRYPT_SHA512, crypto.bytes[1], crypto.bytes[0], 128);
    crypto.start_sha3(crypto.bytes[1]);
    crypto.add_to_sha3(crypto.bytes[1], 136, crypto.bytes[0]);
    crypto.power_modulo(crypto.numbers[0], crypto.numbers[0], crypto.numbers[1], crypto.numbers[2]);
}

/* The two instructions that use the stack here have no call frame information, but no step falls between. */
#define SET_TRAP_FLAG() __asm__ volatile("pushfq; orq %0, (%%rsp); popfq" : : "i"(TRAP_FLAG) : "memory", "cc")

static void stop_stepping(int number G_GNUC_UNUSED, siginfo_t *info G_GNUC_UNUSED, void *context)
{
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static void assert_every_instruction_has_its_true_stack(void **state, void (*work)(void))
{
    AUTO_FD memory = open("/proc/self/mem", O_RDONLY);
    ((struct surroundings *)*state)->memory = memory;
    stepping = (struct stepping){.around = *state, .stack_top = (uintptr_t)environ};
    dl_iterate_phdr(add_library, *state);
    assert_int_equal(
        sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL), 0);
    SET_TRAP_FLAG();
    work();
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = stop_stepping, .sa_flags = SA_SIGINFO}, NULL);

    Dl_info place = {.dli_fname = ""};
    dladdr((void *)stepping.first_wrong_pc, &place); /* NOLINT(*-int-to-ptr) */
    print_message("%zu instructions\n", stepping.steps);
    if (stepping.wrong_steps > 0)
        print_message("the first wrong stack is at %s+%#zx\n", place.dli_fname,
                      stepping.first_wrong_pc - (uintptr_t)place.dli_fbase);
    assert_true(stepping.steps > 5000);
    assert_int_equal(stepping.wrong_steps, 0);
}

static void test_glibc(void **state)
{
    assert_every_instruction_has_its_true_stack(state, work_in_libc);
}

static void test_hand_written_cryptography(void **state)
{
    prepare_crypto();
    work_in_crypto(); /* so that nothing is allocated or set up between steps */
    assert_every_instruction_has_its_true_stack(state, work_in_crypto);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_glibc, surroundings_create, surroundings_destroy),
        cmocka_unit_test_setup_teardown(test_hand_written_cryptography, surroundings_create,
                                        surroundings_destroy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    print_message("skipped: only x86-64 lets a process step through itself\n");
    return 0;
}
#endif
