#include "capture/kernel/btf_subset.h"

#include <bpf/btf.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

struct subset {
    const struct btf *kernel;
    struct btf *btf;
    GArray *originals; /* by new ID, less one: the kernel's ID */
    uint32_t *new_ids; /* by the kernel's ID; 0 if it is not in the subset */
};

static bool can_be_relocated(const struct btf_type *type)
{
    return type->name_off && (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

static GHashTable *names_in(const struct btf *object)
{
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (uint32_t id = 1; id < btf__type_cnt(object); id++) {
        const struct btf_type *type = btf__type_by_id(object, id);
        const char *name = btf__name_by_offset(object, type->name_off);
        /* "inode___6_1" is one form of "inode". */
        const char *form = g_strrstr(name, "___");
        if (can_be_relocated(type))
            g_hash_table_add(names, form ? g_strndup(name, (size_t)(form - name)) : g_strdup(name));
    }
    return names;
}

/* Returns the ID that a type of the kernel's has, or will have, in the subset. */
static uint32_t include(struct subset *subset, uint32_t id)
{
    if (id && !subset->new_ids[id]) {
        g_array_append_val(subset->originals, id);
        subset->new_ids[id] = subset->originals->len;
    }
    return subset->new_ids[id];
}

static bool copy_type(struct subset *subset, uint32_t original)
{
    int id = btf__add_type(subset->btf, subset->kernel, btf__type_by_id(subset->kernel, original));
    if (id < 0)
        return false;
    struct btf_type *type = (struct btf_type *)btf__type_by_id(subset->btf, (uint32_t)id);
    if (btf_is_composite(type)) {
        for (int i = 0; i < btf_vlen(type); i++)
            btf_members(type)[i].type = include(subset, btf_members(type)[i].type);
    } else if (btf_is_array(type)) {
        btf_array(type)->type = include(subset, btf_array(type)->type);
        btf_array(type)->index_type = include(subset, btf_array(type)->index_type);
    } else if (btf_is_ptr(type)) {
        type->type = 0;
    } else if (btf_is_mod(type) || btf_is_typedef(type)) {
        type->type = include(subset, type->type);
    }
    return true;
}

static bool fill(struct subset *subset, const struct btf *object)
{
    g_autoptr(GHashTable) names = names_in(object);
    for (uint32_t id = 1, count = btf__type_cnt(subset->kernel); id < count; id++) {
        const struct btf_type *type = btf__type_by_id(subset->kernel, id);
        if (can_be_relocated(type) &&
            g_hash_table_contains(names, btf__name_by_offset(subset->kernel, type->name_off)))
            include(subset, id);
    }
    /* The list grows as it is copied. */
    for (guint i = 0; i < subset->originals->len; i++) {
        if (!copy_type(subset, g_array_index(subset->originals, uint32_t, i)))
            return false;
    }
    return true;
}

bool btf_subset_write(const struct btf *kernel, const struct btf *object, int fd, GError **error)
{
    g_autoptr(GArray) originals = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autofree uint32_t *new_ids = g_new0(uint32_t, btf__type_cnt(kernel));
    struct subset subset = {kernel, btf__new_empty(), originals, new_ids};
    uint32_t size = 0;
    const void *bytes = subset.btf && fill(&subset, object) ? btf__raw_data(subset.btf, &size) : NULL;
    bool written = (bytes && write(fd, bytes, size) == size) ||
                   fail_errno(error, "cannot copy the types that are needed from the kernel's BTF");
    btf__free(subset.btf);
    return written;
}
