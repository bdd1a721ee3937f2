/* The code that this thread is running, or None, and the offset of its current instruction. */

#if PY_VERSION_HEX < 0x030D0000

/* The public way, below, builds a frame object, which costs as much as a small map function. */
#include "internal/pycore_frame.h"

static inline PyObject *running_code(int *offset) {
    _PyInterpreterFrame *frame = PyThreadState_Get()->cframe->current_frame;
    if (frame == NULL || _PyFrame_IsIncomplete(frame)) {
        Py_RETURN_NONE;
    }
    *offset = _PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT);
    return Py_NewRef(frame->f_code);
}

#else

static inline PyObject *running_code(int *offset) {
    PyFrameObject *frame = PyEval_GetFrame();
    if (frame == NULL) {
        Py_RETURN_NONE;
    }
    *offset = PyFrame_GetLasti(frame);
    return (PyObject *)PyFrame_GetCode(frame);
}

#endif
