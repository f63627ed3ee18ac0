// What TensorFlow 2 calls from its own threads. Those may not wait for Python's lock, or may outlive Python.

#include <stdlib.h>

void Py_IncRef(void *object);
void Py_DecRef(void *object);
int Py_IsInitialized(void);

// An array whose memory a tensor uses. Only Python's threads may let go of it.
struct loan {
    struct loan *next;
    void *array;
};

static struct loan *returned;

struct loan *lend(void *array) {
    struct loan *loan = malloc(sizeof *loan);
    Py_IncRef(loan->array = array);
    return loan;
}

void give_back(void *data, size_t size, struct loan *loan) {
    do {
        loan->next = returned;
    } while (!__sync_bool_compare_and_swap(&returned, loan->next, loan));
}

void free_returned(void) {
    struct loan *next;
    for (struct loan *loan = __sync_lock_test_and_set(&returned, NULL); loan; loan = next) {
        next = loan->next;
        Py_DecRef(loan->array);
        free(loan);
    }
}

static void (*python_kernel)(void *token, void *context);
static void (*fail)(void *context, void *status);
static void *exiting;

void set_python_kernel(void *kernel, void *report_failure, void *status_at_exit) {
    python_kernel = kernel;
    fail = report_failure;
    exiting = status_at_exit;
}

// A queue's or a dataset's thread may still run a py_func while the process exits.
void run_python_kernel(void *token, void *context) {
    if (Py_IsInitialized()) {
        python_kernel(token, context);
    } else {
        fail(context, exiting);
    }
}
