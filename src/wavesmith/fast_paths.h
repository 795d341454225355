/* Inline fast paths for the C that mypyc writes. setup.py puts this before each compiled module.
 *
 * A compiler's passes do little but index short lists, make them, drop them, and put numbers in
 * them, and mypyc does each by a call into its runtime or into Python's. Each macro here takes the
 * usual case, and leaves every other to the function whose name it has, so none changes a result.
 * The tables below are guarded by the GIL; a Python without one gets none of this.
 */
#include "__native_wavesmith.h"
#include "__native_internal_wavesmith.h"

/* Python puts off a deeply nested deallocation by writing to the collector's header. An instance of
 * an `acyclic` class has none, and mypyc would let it overwrite the object before it. */
#undef CPy_TRASHCAN_BEGIN
#define CPy_TRASHCAN_BEGIN(object, dealloc) \
    Py_TRASHCAN_BEGIN(object, (PyType_IS_GC(Py_TYPE(object)) ? (destructor)dealloc : NULL))

#if defined(__GNUC__) && !defined(Py_GIL_DISABLED)

#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))
#define SHARED __attribute__((common, visibility("hidden"))) /* one for all modules */

/* Keeps the code for errors, which is a third of it all, out of the way. */
__attribute__((cold)) __typeof__(CPy_AddTraceback) CPy_AddTraceback;
__attribute__((cold)) __typeof__(CPy_TypeErrorTraceback) CPy_TypeErrorTraceback;
__attribute__((cold)) __typeof__(CPy_AttributeError) CPy_AttributeError;

/* Numbers of registers and of operations are boxed once. A dictionary finds them by identity. */
enum { NUMBERS = 1 << 16 };
SHARED PyObject *boxed_numbers[NUMBERS];

APART PyObject *box_number(CPyTagged number) {
    PyObject *boxed = CPyTagged_StealAsObject(number);
    if (number < 2 * NUMBERS && CPyTagged_CheckShort(number))
        boxed_numbers[number >> 1] = Py_NewRef(boxed);
    return boxed;
}

INLINE PyObject *fast_box(CPyTagged number) {
    int is_small = (number & ~(CPyTagged)(2 * NUMBERS - 2)) == 0;
    PyObject *boxed = likely(is_small) ? boxed_numbers[number >> 1] : NULL;
    return likely(boxed != NULL) ? Py_NewRef(boxed) : box_number(number);
}

/* A short list that dies is emptied and kept, with its storage, to be the next that is made.
 * Meanwhile it is hidden from the collector, which would clear one that died in a cycle. */
enum { SHORT = 4, SPARE_LISTS = 1 << 14 };
SHARED PyObject *spare_lists[SPARE_LISTS];
SHARED int spare_list_count;

#define ITEMS(list) (((PyListObject *)(list))->ob_item)
#define CAPACITY(list) (((PyListObject *)(list))->allocated)

APART void release_last(PyObject *object);

INLINE void fast_release(PyObject *object) {
    if (Py_REFCNT(object) == 1)
        release_last(object);
    else
        Py_DECREF(object);
}

APART void release_last(PyObject *object) {
    if (PyList_CheckExact(object) && CAPACITY(object) == SHORT) {
        PyObject_GC_UnTrack(object);
        for (Py_ssize_t size = Py_SIZE(object); size--;) {
            PyObject *item = ITEMS(object)[size];
            Py_SET_SIZE(object, size);
            Py_XDECREF(item); /* not by this function: Python bounds the depth of its recursion */
        }
        if (spare_list_count < SPARE_LISTS) {
            spare_lists[spare_list_count++] = object;
            return;
        }
    }
    Py_DECREF(object);
}

APART PyObject *fast_new_list(Py_ssize_t size) {
    PyObject *list;
    if ((size_t)size > SHORT || (size == 0 && spare_list_count == 0))
        return PyList_New(size);
    if (spare_list_count) {
        list = spare_lists[--spare_list_count];
        memset(ITEMS(list), 0, SHORT * sizeof(PyObject *));
        PyObject_GC_Track(list);
    } else if ((list = PyList_New(SHORT)) == NULL) {
        return NULL;
    }
    Py_SET_SIZE(list, size);
    return list;
}

/* The position that an index names, or -1 if it is out of range or no machine word. */
INLINE Py_ssize_t position_in(PyObject *list, CPyTagged index) {
    Py_ssize_t position = CPyTagged_ShortAsSsize_t(index);
    if (__builtin_constant_p(index) && position < 0)
        position += Py_SIZE(list);
    return likely(CPyTagged_CheckShort(index) && (size_t)position < (size_t)Py_SIZE(list))
        ? position : -1;
}

INLINE PyObject *fast_borrow_item(PyObject *list, CPyTagged index) {
    Py_ssize_t position = position_in(list, index);
    return position >= 0 ? ITEMS(list)[position] : CPyList_GetItemBorrow(list, index);
}

INLINE PyObject *fast_get_item(PyObject *list, CPyTagged index) {
    Py_ssize_t position = position_in(list, index);
    return position >= 0 ? Py_NewRef(ITEMS(list)[position]) : CPyList_GetItem(list, index);
}

INLINE bool fast_set_item(PyObject *list, CPyTagged index, PyObject *item) {
    Py_ssize_t position = position_in(list, index);
    if (position < 0)
        return CPyList_SetItem(list, index, item);
    PyObject *old = ITEMS(list)[position];
    ITEMS(list)[position] = item;
    fast_release(old);
    return true;
}

APART int fast_append(PyObject *list, PyObject *item) {
    Py_ssize_t size = Py_SIZE(list);
    if (unlikely(size >= CAPACITY(list)))
        return PyList_Append(list, item);
    ITEMS(list)[size] = Py_NewRef(item);
    Py_SET_SIZE(list, size + 1);
    return 0;
}

/* Python would shrink the storage of a stack that empties, and grow it again as it fills. */
APART PyObject *fast_pop(PyObject *list) {
    Py_ssize_t size = Py_SIZE(list);
    if (unlikely(size == 0))
        return CPyList_PopLast(list);
    Py_SET_SIZE(list, size - 1);
    return ITEMS(list)[size - 1];
}

INLINE void copy_items(PyObject **to, PyObject **from, Py_ssize_t count) {
    for (Py_ssize_t n = 0; n < count; n++)
        to[n] = Py_NewRef(from[n]);
}

APART PyObject *fast_concatenate(PyObject *first, PyObject *second) {
    if (!PyList_CheckExact(first) || !PyList_CheckExact(second)
        || Py_SIZE(first) + Py_SIZE(second) > SHORT || spare_list_count == 0)
        return CPySequence_Concat(first, second);
    PyObject *list = fast_new_list(Py_SIZE(first) + Py_SIZE(second));
    copy_items(ITEMS(list), ITEMS(first), Py_SIZE(first));
    copy_items(ITEMS(list) + Py_SIZE(first), ITEMS(second), Py_SIZE(second));
    return list;
}

APART PyObject *fast_slice(PyObject *whole, CPyTagged start, CPyTagged end) {
    Py_ssize_t from = CPyTagged_ShortAsSsize_t(start), to = CPyTagged_ShortAsSsize_t(end);
    if (!PyList_CheckExact(whole) || CPyTagged_CheckLong(start | end) || spare_list_count == 0)
        return CPyList_GetSlice(whole, start, end);
    to = Py_MIN(to, Py_SIZE(whole));
    if (from < 0 || to < from || to - from > SHORT)
        return CPyList_GetSlice(whole, start, end);
    PyObject *list = fast_new_list(to - from);
    copy_items(ITEMS(list), ITEMS(whole) + from, to - from);
    return list;
}

APART PyObject *fast_extend(PyObject *list, PyObject *more) {
    if (!PyList_CheckExact(more) || Py_SIZE(list) + Py_SIZE(more) > CAPACITY(list))
        return CPyList_Extend(list, more);
    copy_items(ITEMS(list) + Py_SIZE(list), ITEMS(more), Py_SIZE(more));
    Py_SET_SIZE(list, Py_SIZE(list) + Py_SIZE(more));
    Py_RETURN_NONE;
}

INLINE Py_ssize_t fast_length(PyObject *text) {
    return likely(PyUnicode_IS_COMPACT(text)) ? PyUnicode_GET_LENGTH(text) : CPyStr_Size_size_t(text);
}

/* Most strings that are compared differ in length. */
INLINE char fast_is_literal(PyObject *text, PyObject *literal, Py_ssize_t length) {
    return PyUnicode_GET_LENGTH(text) == length && CPyStr_EqualLiteral(text, literal, length);
}

/* With one thread, no other can be importing. Python's locks took a fifteenth of start-up. */
APART int is_only_thread(void) {
    return !PyThreadState_Next(PyInterpreterState_ThreadHead(PyInterpreterState_Get()));
}

#define CPyModuleLockAPI_wavesmith (is_only_thread() ? NULL : CPyModuleLockAPI_wavesmith)
#undef CPy_DECREF
#undef CPy_DECREF_NO_IMM
#undef Py_CLEAR
#define CPy_DECREF(object) fast_release((PyObject *)(object))
#define CPy_DECREF_NO_IMM CPy_DECREF
#define Py_CLEAR(field) \
    do { PyObject *old = (PyObject *)(field); (field) = NULL; if (old) fast_release(old); } while (0)
#define CPyTagged_StealAsObject fast_box
#define PyList_New fast_new_list
#define PyList_Append fast_append
#define CPyList_GetItem fast_get_item
#define CPyList_GetItemShort fast_get_item
#define CPyList_GetItemBorrow fast_borrow_item
#define CPyList_GetItemShortBorrow fast_borrow_item
#define CPyList_SetItem fast_set_item
#define CPyList_SetItemUnsafe(list, position, item) (ITEMS(list)[position] = (item))
#define CPyList_PopLast fast_pop
#define CPyList_GetSlice fast_slice
#define CPyList_Extend fast_extend
#define CPySequence_Concat fast_concatenate
#define CPyStr_Size_size_t fast_length
#define CPyStr_EqualLiteral fast_is_literal

#endif
