/* The lines of the THREADS section of IBM's and OpenJ9's javacores. */
#include "import/format.h"
#include "import/java_text/thread_dump_state.h"

static string_id javacore_state(struct profile *profile, struct substring letters)
{
    static const char *const states[][2] = {{"R", "RUNNABLE"},  {"B", "BLOCKED"}, {"CW", "WAITING"},
                                            {"MW", "BLOCKED"},  {"P", "WAITING"}, {"S", "SUSPENDED"},
                                            {"Z", "TERMINATED"}};
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        if (substring_is(letters, states[i][0]))
            return profile_intern(profile, states[i][1]);
    }
    return intern_substring(profile, letters);
}

static void read_javacore_header(struct dump *dump, struct substring line)
{
    struct substring name, fields;
    dump_end_thread(dump);
    if (!dump_split_header(line, &name, &fields))
        return;
    uint64_t address = 0;
    if (substring_take_through(&fields, ":") && substring_take_hex(&fields, &address) &&
        address == dump->current_thread)
        return;
    if (dump->next_is_current)
        dump->current_thread = address;
    dump->next_is_current = false;
    dump_begin_thread(dump, name);
    if (substring_take_through(&fields, "state:"))
        dump->state = javacore_state(dump->profile, substring_take_field(&fields, ','));
    if (substring_take_through(&fields, "native ID:"))
        dump_read_tid(dump, fields);
}

/* Each line of a javacore begins with a tag such as 3XMTHREADINFO. */
bool javacore_is_tag(struct substring word)
{
    if (word.length < 5 || !g_ascii_isdigit(word.text[0]))
        return substring_is(word, "NULL");
    return g_ascii_isupper(word.text[1]) && g_ascii_isupper(word.text[2]) && g_ascii_isupper(word.text[3]);
}

bool javacore_read_line(struct dump *dump, struct substring tag, struct substring rest, GError **error)
{
    bool understood = true;
    dump->in_javacore = true;
    if (substring_is(tag, "3XMTHREADINFO")) {
        read_javacore_header(dump, rest);
    } else if (substring_is(tag, "3XMTHREADINFO1") && substring_take_through(&rest, "native thread ID:")) {
        dump_read_tid(dump, rest);
    } else if (substring_is(tag, "4XESTACKTRACE") && dump->is_open && substring_take_through(&rest, "at ")) {
        if (!dump_read_frame(dump, rest, &understood, error))
            return false;
    } else if (tag.text[0] == '0' || tag.text[0] == '1') {
        dump_end_thread(dump);
        dump->next_is_current = substring_is(tag, "1XMCURTHDINFO");
        if (tag.text[0] == '0' || dump->next_is_current)
            dump->current_thread = UINT64_MAX;
    }
    if (!understood)
        source_skip_line(dump->source, source_line_number(dump->source));
    return true;
}
