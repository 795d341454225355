// The two inner loops for which NumPy has no quick function. host.py says what they do.
#include <Python.h>
#include <math.h>
#include <stdint.h>

#if defined(__x86_64__) && defined(__GLIBC__)
#define ON_ANY_HOST __attribute__((target_clones("fma", "default")))
#else
#define ON_ANY_HOST
#endif

#define FUSED(name, type, function)                                                        \
  ON_ANY_HOST static int name(type *restrict out, type *a, type *b, type *c, size_t size) { \
    int has_nan = 0;                                                                       \
    for (size_t n = 0; n < size / sizeof(type); n++) {                                     \
      out[n] = function(a[n], b[n], c[n]);                                                 \
      has_nan |= out[n] != out[n];                                                         \
    }                                                                                      \
    return has_nan;                                                                        \
  }
FUSED(singles, float, fmaf)
FUSED(doubles, double, fma)

static PyObject *multiply_add(PyObject *module, PyObject *arguments) {
  Py_buffer out, a, b, c;
  if (!PyArg_ParseTuple(arguments, "w*y*y*y*", &out, &a, &b, &c)) return NULL;
  int fits = a.len == out.len && b.len == out.len && c.len == out.len, has_nan = 0;
  if (fits && out.itemsize == 8) has_nan = doubles(out.buf, a.buf, b.buf, c.buf, out.len);
  if (fits && out.itemsize == 4) has_nan = singles(out.buf, a.buf, b.buf, c.buf, out.len);
  PyBuffer_Release(&out), PyBuffer_Release(&a), PyBuffer_Release(&b), PyBuffer_Release(&c);
  return fits ? PyBool_FromLong(has_nan) : PyErr_Format(PyExc_ValueError, "the sizes differ");
}

static inline void deal(uint32_t *restrict out, uint32_t *words, size_t size, size_t rows) {
  for (size_t n = 0, length = size / 4 / rows; n < length; n++)
    for (size_t row = 0; row < rows; row++) out[row * length + n] = words[n * rows + row];
}

static PyObject *deinterleave(PyObject *module, PyObject *arguments) {
  Py_buffer out, words;
  Py_ssize_t rows;
  if (!PyArg_ParseTuple(arguments, "w*y*n", &out, &words, &rows)) return NULL;
  int fits = out.len == words.len && rows > 0;
  // With a constant, the compiler makes vector shuffles of it.
  if (fits && rows == 2) deal(out.buf, words.buf, out.len, 2);
  else if (fits && rows == 4) deal(out.buf, words.buf, out.len, 4);
  else if (fits) deal(out.buf, words.buf, out.len, rows);
  PyBuffer_Release(&out), PyBuffer_Release(&words);
  return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "the sizes differ");
}

static PyMethodDef functions[] = {
    {"multiply_add", multiply_add, METH_VARARGS, NULL},
    {"deinterleave", deinterleave, METH_VARARGS, NULL},
    {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "loops", NULL, 0, functions};

PyMODINIT_FUNC PyInit_loops(void) { return PyModule_Create(&definition); }
