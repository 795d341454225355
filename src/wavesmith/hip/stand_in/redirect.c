// An audit module for the dynamic linker: wherever a program looks for HIP's runtime library, by
// name or by path, it finds the stand-in in FOLDER. Such a module is best without a C library.
#define _GNU_SOURCE
#include <link.h>

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

// What follows `start` in `text`, if that starts so.
static const char *after(const char *text, const char *start) {
  while (*start)
    if (*text++ != *start++) return 0;
  return text;
}

char *la_objsearch(const char *path, uintptr_t *cookie, unsigned stage) {
  const char *name = path;
  for (const char *at = path; *at; at++)
    if (*at == '/') name = at + 1;
  const char *version = after(name, "libamdhip64.so");
  if (stage != LA_SER_ORIG || !version) return (char *)path;
  if (after(version, ".5")) return FOLDER "/libamdhip64.so.5";
  return after(version, ".6") ? FOLDER "/libamdhip64.so.6" : FOLDER "/libamdhip64.so.7";
}
