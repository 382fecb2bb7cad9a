#include "profile/analysis/explain/draft.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "profile/views/where.h"

void finding_clear(struct finding *finding)
{
    g_free(finding->text);
    finding_place_clear(&finding->place);
    for (size_t i = 0; i < finding->holder_count; i++)
        finding_place_clear(&finding->holders[i]);
    g_free(finding->holders);
    g_free(finding->evidence.event);
    g_strfreev(finding->evidence.where);
    g_free(finding->evidence.frame);
    g_free(finding->command);
}

static void draft_destroy(void *data)
{
    struct draft *draft = data;
    finding_clear(&draft->finding);
    g_string_free(draft->text, TRUE);
    g_ptr_array_unref(draft->sites);
    g_free(draft);
}

struct inquiry inquiry_start(const struct survey *survey)
{
    return (struct inquiry){survey, g_ptr_array_new_with_free_func(draft_destroy), g_string_chunk_new(1024)};
}

void inquiry_clear(struct inquiry *inquiry)
{
    g_ptr_array_unref(inquiry->drafts);
    g_string_chunk_free(inquiry->phrases);
}

bool inquiry_matters(const struct inquiry *inquiry, double time_ns, double share, double least_load)
{
    double load = survey_load(inquiry->survey, time_ns);
    return load >= least_load && (load >= least_load * inquiry->survey->hosts || share >= least_load);
}

struct draft *inquiry_draft_of(const struct inquiry *inquiry, const struct site *site)
{
    FOR_EACH(struct draft, draft, inquiry->drafts) {
        if (draft->program == site->program && g_ptr_array_find(draft->sites, site, NULL))
            return draft;
    }
    return NULL;
}

int64_t whole_amount(double amount)
{
    return amount >= (double)INT64_MAX ? INT64_MAX : amount > 0 ? llround(amount) : 0;
}

static struct finding_place copy_place(const struct finding_place *place)
{
    return (struct finding_place){g_strdup(place->process), g_strdup(place->thread), g_strdup(place->frame),
                                  place->stack ? g_strdupv(place->stack) : g_new0(char *, 1)};
}

struct draft *draft_add(struct inquiry *inquiry, enum finding_kind kind, const struct program *program,
                        const struct party *party)
{
    struct draft *draft = g_new(struct draft, 1);
    *draft = (struct draft){
        .finding = {.kind = kind,
                    .share = party->share,
                    .measure = MEASURE_TIME,
                    .amount = whole_amount(party->amount),
                    .place = copy_place(&party->shown),
                    .evidence.where = g_new0(char *, 2)},
        .text = g_string_new(NULL),
        .program = program,
        .sites = g_ptr_array_new(),
        .cost_ns = party->amount,
        .threads = party->threads,
        .root_activity = HOLDER_ACTIVITY_NOT_KNOWN,
    };
    if (inquiry->survey->programs->len > 1)
        draft->finding.evidence.where[0] = where_exactly(LABEL_PROCESS, program->name);
    draft_set_evidence(draft, party->event, party->shown.frame);
    g_ptr_array_add(inquiry->drafts, draft);
    return draft;
}

void draft_add_sites(struct draft *draft, struct site *const *sites, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(draft->sites, sites[i]);
}

void draft_add_holder(struct draft *draft, const struct party *holder)
{
    struct finding *finding = &draft->finding;
    finding->holders = g_renew(struct finding_place, finding->holders, finding->holder_count + 1);
    finding->holders[finding->holder_count++] = copy_place(&holder->shown);
}

void draft_set_evidence(struct draft *draft, const char *event, const char *frame)
{
    struct finding_evidence *evidence = &draft->finding.evidence;
    g_free(evidence->event);
    g_free(evidence->frame);
    evidence->event = g_strdup(event);
    evidence->frame = g_strdup(frame);
}

void draft_say(struct draft *draft, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(draft->text, format, arguments);
    va_end(arguments);
}

static const char *keep(struct inquiry *inquiry, char *text)
{
    const char *kept = g_string_chunk_insert(inquiry->phrases, text);
    g_free(text);
    return kept;
}

const char *say(struct inquiry *inquiry, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return keep(inquiry, text);
}

const char *say_text(struct inquiry *inquiry, const char *text)
{
    return keep(inquiry, text_printable(text));
}

const char *say_name(struct inquiry *inquiry, string_id name)
{
    return say_text(inquiry, profile_string(inquiry->survey->profile, name));
}

const char *say_program(struct inquiry *inquiry, const struct program *program)
{
    return *program->name ? say_text(inquiry, program->name) : "the program";
}

const char *say_time(struct inquiry *inquiry, double time_ns)
{
    return keep(inquiry, format_duration(whole_amount(time_ns)));
}

const char *say_size(struct inquiry *inquiry, double bytes)
{
    return keep(inquiry, format_size(whole_amount(bytes)));
}

const char *say_count(struct inquiry *inquiry, double count)
{
    return keep(inquiry, format_count(whole_amount(count)));
}

const char *say_percent(struct inquiry *inquiry, double share)
{
    return share < 0.005 ? "under 1%" : say(inquiry, "%.0f%%", 100 * MIN(share, 1));
}

const char *say_time_of(struct inquiry *inquiry, const struct party *party)
{
    const char *time = say_time(inquiry, party->amount);
    return party->share > 0 ? say(inquiry, "%s (%s of %s time)", time, say_percent(inquiry, party->share),
                                  party->is_plural ? "their" : "its")
                            : time;
}

const char *say_place(struct inquiry *inquiry, const struct place *place, bool goes_on)
{
    if (place->helper)
        return say(inquiry, " in %s, called from %s%s", say_name(inquiry, place->helper),
                   say_name(inquiry, place->frame), goes_on ? "," : "");
    return place->frame ? say(inquiry, " in %s", say_name(inquiry, place->frame)) : "";
}

const char *say_activity(enum activity activity)
{
    static const char *const phrases[ACTIVITIES] = {
        [ACTIVITY_DISK] = "waiting for the disk",
        [ACTIVITY_FAULTING] = "in page faults",
        [ACTIVITY_RUNNABLE] = "waiting for a CPU",
        [ACTIVITY_THROTTLED] = "held back by a CPU limit",
        [ACTIVITY_LOCKING] = "waiting for another lock",
        [ACTIVITY_SOCKET] = "waiting for the network",
        [ACTIVITY_SLEEPING] = "asleep",
        [ACTIVITY_PARKED] = "blocked",
        [ACTIVITY_STOPPED] = "stopped",
        [ACTIVITY_IDLE] = "waiting for work",
    };
    return phrases[activity] ? phrases[activity] : "computing";
}
