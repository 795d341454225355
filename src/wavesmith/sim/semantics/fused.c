// The host's own fused multiply-add, for which NumPy has no function. See `rounding.fma`.
#include <Python.h>
#include <math.h>

#if defined(__x86_64__) && defined(__GLIBC__)
#define ON_ANY_HOST __attribute__((target_clones("fma", "default")))
#else
#define ON_ANY_HOST
#endif

#define LOOP(name, type, function)                                                      \
  ON_ANY_HOST static int name(type *restrict out, const type *a, const type *b, const type *c, \
                              Py_ssize_t count) {                                       \
    int has_nan = 0;                                                                    \
    for (Py_ssize_t n = 0; n < count; n++) {                                            \
      out[n] = function(a[n], b[n], c[n]);                                              \
      has_nan |= out[n] != out[n];                                                      \
    }                                                                                   \
    return has_nan;                                                                     \
  }
LOOP(singles, float, fmaf)
LOOP(doubles, double, fma)

static PyObject *multiply_add(PyObject *module, PyObject *arguments) {
  Py_buffer all[4];
  if (!PyArg_ParseTuple(arguments, "w*y*y*y*", all, all + 1, all + 2, all + 3)) return NULL;
  Py_ssize_t size = all[0].len, width = all[0].itemsize;
  int fits = width == 4 || width == 8, has_nan = 0;
  for (int n = 1; n < 4; n++) fits &= all[n].len == size;
  if (fits && width == 4) has_nan = singles(all[0].buf, all[1].buf, all[2].buf, all[3].buf, size / 4);
  if (fits && width == 8) has_nan = doubles(all[0].buf, all[1].buf, all[2].buf, all[3].buf, size / 8);
  for (int n = 0; n < 4; n++) PyBuffer_Release(all + n);
  return fits ? PyBool_FromLong(has_nan) : PyErr_Format(PyExc_ValueError, "the arrays differ");
}

static PyMethodDef functions[] = {{"multiply_add", multiply_add, METH_VARARGS, NULL}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fused", NULL, 0, functions};

PyMODINIT_FUNC PyInit_fused(void) { return PyModule_Create(&definition); }
