/* Carries what waits for scrapers from one run of the agent to the next, in a file beside the store. The
 * store itself cannot give it back: scrapes take parts of its windows.
 *
 * While the agent runs, the file only names the scrapers. So after a crash nothing is given out twice, and
 * the next run knows that samples were lost. */
#pragma once

#include "agent/scrape/scrapes.h"

#define SCRAPES_FILE "scrapes"

/* Before the first slice, with the store's directory locked. Without it, the other two do nothing. */
void scrapes_restore(struct scrapes *scrapes, const char *directory);

/* After a request that may have been a scraper's first. Only then does it write. */
void scrapes_save_new_scrapers(struct scrapes *scrapes);

/* After the last slice and the last request: only scrapes_destroy may follow. */
void scrapes_save(struct scrapes *scrapes);
