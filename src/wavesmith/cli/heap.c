// Puts the heap of a process that does one job on huge pages, where Linux gives them on request.
// A compile touches all its memory again in each pass, so faults and TLB misses took an eighth.
#include <Python.h>

#if defined(__linux__) && defined(__GLIBC__) && __SIZEOF_POINTER__ == 8
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { ROOM = 1 << 28, HUGE_PAGE = 2 << 20, MAPPINGS = 1 << 16, LEAST_MAPPING = 32 << 20 };
static uintptr_t room; // addresses only: a page takes memory when it is first touched
static PyObjectArenaAllocator usual;

static int is_in_room(void *block) { return (uintptr_t)block - room < ROOM; }

static void *allocate_arena(void *context, size_t size) {
  void *arena = malloc(size);
  if (is_in_room(arena)) return arena;
  free(arena);
  return usual.alloc(usual.ctx, size);
}

static void free_arena(void *context, void *arena, size_t size) {
  if (is_in_room(arena)) free(arena);
  else usual.free(usual.ctx, arena, size);
}

// Has malloc grow its heap once and keep it, and has Python take its arenas from there.
static void make_room(void) {
  struct rlimit space, data;
  if (room || getrlimit(RLIMIT_AS, &space) || getrlimit(RLIMIT_DATA, &data)) return;
  if (space.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY) return;
  mallopt(M_TRIM_THRESHOLD, -1), mallopt(M_MMAP_THRESHOLD, LEAST_MAPPING), mallopt(M_MMAP_MAX, 0);
  room = (uintptr_t)malloc(ROOM);
  mallopt(M_MMAP_MAX, MAPPINGS);
  if (!room) return;
  madvise((void *)((room + HUGE_PAGE) & -HUGE_PAGE), ROOM - HUGE_PAGE, MADV_HUGEPAGE);
  free((void *)room);
  PyObject_GetArenaAllocator(&usual);
  PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){NULL, allocate_arena, free_arena});
}
#else
static void make_room(void) {}
#endif

static PyObject *use_huge_pages(PyObject *module, PyObject *nothing) {
  make_room();
  Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"use_huge_pages", use_huge_pages, METH_NOARGS, NULL}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "heap", NULL, 0, functions};

PyMODINIT_FUNC PyInit_heap(void) { return PyModule_Create(&definition); }
