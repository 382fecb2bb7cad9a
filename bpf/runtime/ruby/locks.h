/* Whether a thread waits for its ractor's GVL. Each sleeps on a condition of its own, in a queue. */
#pragma once

#include "bpf/runtime/ruby/threads.h"

#define RUBY_MOST_THREADS 8192

WALK_FUNCTION(int, ruby_search_step, struct walk *walk)
{
    return !walk || ruby_state(walk)->stage != RUBY_SEARCH || !ruby_search_on(walk);
}

DEFINE_WALK_LOOP(search_ruby_threads, ruby_search_step, RUBY_MOST_THREADS)

/* Answers the query, for a walk whose heap has Ruby's layout. False unless it is the GVL. */
WALK_FUNCTION(int, ruby_sight_lock, struct walk *walk)
{
    /* Before 3.3 a waiter keeps the time slice, so releases often wake nobody and holders are mistaken. */
    if (!walk || ruby_is_before(walk, 3, 3))
        return false;
    const struct ruby_state *state = ruby_state(walk);
    walk->loops.first_sp = walk->query.futex.stack_pointer;
    if (!ruby_begin_search(walk))
        return false;
    search_ruby_threads(walk);
    if (state->stage == RUBY_SEARCH || ruby_find_activity(walk) != RUBY_WAITS_FOR_GVL)
        return false;
    walk->query.lock.variety = VARIETY_GVL;
    walk->query.lock.address = heap_word(walk, state->thread + RB_THREAD_RACTOR);
    return true;
}
