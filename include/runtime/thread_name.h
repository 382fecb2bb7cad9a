/* A thread's name, as a runtime's walker sends it in a RECORD_THREAD_NAME: a word that holds its length in
 * bytes, and this bit unless they are Latin-1; then the bytes. */
#pragma once

#define THREAD_NAME_IS_UTF16 (1ULL << 32)
