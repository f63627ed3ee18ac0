// Interprets arithmetic on integer scalars. integers.py writes the code.
#include "thunk.h"

// In the order of integers.py's _OPERATIONS.
enum Operation {
    CONSTANT,
    COPY,
    ADD,
    SUB,
    MUL,
    INT_DIV,
    MOD,
    NEG,
    ABS,
    SGN,
    MAXIMUM,
    MINIMUM,
    SWITCH,
    LT,
    GT,
    LE,
    GE,
    EQ,
    NEQ,
    AND,
    OR,
    XOR
};
enum { MOST_VALUES = 1024, STEP = 5 };

static long narrow(long value, int type) {
    switch (type) {
        case NPY_BOOL:
            return value != 0;
        case NPY_INT8:
            return (npy_int8)value;
        case NPY_INT16:
            return (npy_int16)value;
        case NPY_INT32:
            return (npy_int32)value;
        default:
            return value;
    }
}

static bool is_scalar(PyObject *object, int type) {
    PyArrayObject *array = (PyArrayObject *)object;
    return PyArray_Check(object) && PyArray_NDIM(array) == 0 && PyArray_TYPE(array) == type &&
           PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array);
}

static long load(PyObject *scalar, int type) {
    const void *data = PyArray_DATA((PyArrayObject *)scalar);
    switch (type) {
        case NPY_INT64:
            return *(const npy_int64 *)data;
        case NPY_INT32:
            return *(const npy_int32 *)data;
        case NPY_INT16:
            return *(const npy_int16 *)data;
        default:
            return *(const npy_int8 *)data;
    }
}

// The code holds the input that is overwritten or -1, the inputs' types, and the steps. A step holds an
// operation, its result's type, and the places of three operands among the inputs and the earlier results.
static Outcome integers(Thunk &thunk) {
    long values[MOST_VALUES];
    const long *at = &thunk.code[1], *end = &thunk.code[0] + thunk.code.size();
    int count = 0;
    for (; count < thunk.count(); count++, at++) {
        if (!is_scalar(thunk.input(count), *at)) return UNUSUAL;
        values[count] = load(thunk.input(count), *at);
    }
    for (; at < end; at += STEP) {
        const long a = at[0] == CONSTANT ? at[2] : values[at[2]], b = values[at[3]];
        long result = a;
        switch (at[0]) {
            case ADD:
                result = a + b;
                break;
            case SUB:
                result = a - b;
                break;
            case MUL:
                result = a * b;
                break;
            case INT_DIV:
            case MOD: {
                if (b == 0) return UNUSUAL;
                // Python rounds down. The processor would trap on the least number over -1.
                const long quotient = b == -1 ? -a : a / b - (a % b != 0 && (a < 0) != (b < 0));
                result = at[0] == MOD ? a - quotient * b : quotient;
                break;
            }
            case NEG:
                result = -a;
                break;
            case ABS:
                result = a < 0 ? -a : a;
                break;
            case SGN:
                result = (a > 0) - (a < 0);
                break;
            case MAXIMUM:
                result = a < b ? b : a;
                break;
            case MINIMUM:
                result = b < a ? b : a;
                break;
            case SWITCH:
                result = a ? b : values[at[4]];
                break;
            case LT:
                result = a < b;
                break;
            case GT:
                result = a > b;
                break;
            case LE:
                result = a <= b;
                break;
            case GE:
                result = a >= b;
                break;
            case EQ:
                result = a == b;
                break;
            case NEQ:
                result = a != b;
                break;
            case AND:
                result = a & b;
                break;
            case OR:
                result = a | b;
                break;
            case XOR:
                result = a ^ b;
                break;
        }
        values[count++] = narrow(result, at[1]);
    }
    const int type = end[1 - STEP];
    if (thunk.code[0] >= 0)
        thunk.share(thunk.input(thunk.code[0]));
    else if (!is_scalar(thunk.output(), type) && thunk.give(PyArray_SimpleNew(0, NULL, type)) == FAILED)
        return FAILED;
    PyArrayObject *output = (PyArrayObject *)thunk.output();
    memcpy(PyArray_DATA(output), &values[count - 1], PyArray_ITEMSIZE(output));  // The low bytes come first.
    return DONE;
}

const Function FUNCTIONS[] = {{"integers", integers}, {NULL, NULL}};
PyMethodDef METHODS[] = {{"make", make, METH_VARARGS, NULL}, {"for_c", for_c, METH_O, NULL}, {}};
static bool before_theanos() { return true; }
static bool start() { return true; }
