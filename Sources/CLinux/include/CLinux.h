#pragma once

// Linux calls that Swift's Glibc module hides behind _GNU_SOURCE. Each sets errno as the call beneath it does.

#include <stdint.h>

/// Makes an anonymous file in memory that closes on exec. Returns its descriptor, or -1.
int keyhold_memory_file(const char *name);

/// Makes a file on a directory's file system that has no name until it is linked. Returns its descriptor, or -1.
int keyhold_unnamed_file(const char *directory, uint32_t mode);

/// Starts writing a file's changes to the disk, and does not wait for that. Returns 0, or -1.
int keyhold_start_sync(int descriptor);

/// Locks one byte of a file for as long as this open file description lives, without waiting. Returns 0, or -1.
int keyhold_lock_byte(int descriptor, int64_t offset);

/// Makes a pipe whose ends close on exec. Returns 0, or -1.
int keyhold_pipe(int *descriptors);

/// Accepts a connection whose descriptor closes on exec and never blocks. Returns it, or -1.
int keyhold_accept(int listener);

/// The N of the /dev/pts/N that a terminal's descriptor leads to, even one of /dev/tty. Returns -1 for any other.
int keyhold_pseudo_terminal_number(int descriptor);

/// The process's arguments, ending in a null pointer.
char **keyhold_arguments(void);

/// The process's environment table.
char **keyhold_environment(void);

/// Points the process at another environment table in one store, so that a concurrent getenv sees one or the other.
void keyhold_replace_environment(char **table);

/// Keeps the process's memory out of core dumps and away from debuggers of the same user.
void keyhold_forbid_core_dumps(void);

/// Returns the free pages of every heap to the system.
void keyhold_trim_memory(void);

/// Sets a pthread_attr_t to all of this thread's cores but the present one. Not zero if there is no other.
int keyhold_avoid_this_core(void *attributes);
