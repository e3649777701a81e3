// A plugin with the backend of examples/custom_backend.py and the kernel of examples/custom_kernel.py.
//
//     cc -shared -fPIC -O2 -I bindings/c/include bindings/c/examples/plugin.c -o libmine.so -lm
//     pteron run examples/custom_backend.pte --plugin libmine.so --input '[0,1,2,3]'
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pteron.h>

// Dtypes and shapes come from the file. This checks an element-wise pair, and gives the output its shape.
static pteron_status prepare(pteron_call *call, const pteron_value *x, const pteron_value *out) {
    if (x->kind != PTERON_KIND_TENSOR || x->tensor.dtype != PTERON_FLOAT32 || out->kind != PTERON_KIND_TENSOR ||
        out->tensor.dtype != PTERON_FLOAT32) {
        return call->fail(call, PTERON_ERROR_UNSUPPORTED, "only float32 tensors are supported");
    }
    pteron_status status = call->resize(call, &out->tensor, x->tensor.rank, x->tensor.shape);
    if (status == PTERON_OK && memcmp(x->tensor.dim_order, out->tensor.dim_order, PTERON_MAX_RANK) != 0) {
        return call->fail(call, PTERON_ERROR_UNSUPPORTED, "the input and the output must have one dim order");
    }
    return status;
}

// The backend. Its payload names functions to apply in turn, such as "sin exp".
typedef struct {
    size_t count;
    float (*functions[])(float);
} chain;

static pteron_status chain_init(void *user, pteron_init *init) {
    (void)user;
    size_t count = (init->processed_size + 1) / 4;
    if (init->processed_size % 4 != 3) return init->fail(init, PTERON_ERROR_INVALID_FILE, "the payload is cut short");
    chain *self = malloc(sizeof *self + count * sizeof *self->functions);
    if (!self) return init->fail(init, PTERON_ERROR_LIMIT, "out of memory");
    for (self->count = 0; self->count < count; self->count++) {
        const uint8_t *name = init->processed + 4 * self->count;
        self->functions[self->count] = !memcmp(name, "sin", 3) ? sinf : !memcmp(name, "exp", 3) ? expf : NULL;
        if (!self->functions[self->count]) {
            free(self);
            return init->fail(init, PTERON_ERROR_UNSUPPORTED, "a function is neither sin nor exp");
        }
    }
    // Try it with --backend-option ChainBackend:verbose=1.
    if (init->option(init, "verbose")) fprintf(stderr, "a chain of %zu functions\n", count);
    init->delegate = self;
    init->input_count = 1;
    return PTERON_OK;
}

static pteron_status chain_execute(void *delegate, pteron_call *call) {
    const chain *self = delegate;
    if (call->count != 2) return call->fail(call, PTERON_ERROR_INVALID_FILE, "it takes one input and one output");
    pteron_status status = prepare(call, &call->args[0], &call->args[1]);
    if (status != PTERON_OK) return status;
    const float *x = call->args[0].tensor.data;
    float *y = call->args[1].tensor.data;
    for (size_t i = 0; i < call->args[0].tensor.bytes / sizeof *x; i++) {
        y[i] = x[i];
        for (size_t step = 0; step < self->count; step++) y[i] = self->functions[step](y[i]);
    }
    return PTERON_OK;
}

static const pteron_backend CHAIN = {
    .version = PTERON_TABLE_VERSION,
    .id = "ChainBackend",
    .init = chain_init,
    .execute = chain_execute,
    .destroy = free,
};

// The kernel. The loader has checked the number and kinds of its arguments against the schema.
static pteron_status shrink(void *user, pteron_call *call) {
    (void)user;
    pteron_status status = prepare(call, &call->args[0], &call->args[2]);
    if (status != PTERON_OK) return status;
    const float *x = call->args[0].tensor.data, by = (float)call->args[1].real;
    float *y = call->args[2].tensor.data;
    for (size_t i = 0; i < call->args[0].tensor.bytes / sizeof *x; i++) y[i] = x[i] - fminf(fmaxf(x[i], -by), by);
    return PTERON_OK;
}

static const pteron_kernel SHRINK = {
    .version = PTERON_TABLE_VERSION,
    .schema = "example::shrink.out(Tensor x, float by, *, Tensor(a!) out) -> Tensor(a!)",
    .run = shrink,
};

PTERON_PLUGIN_ENTRY {
    static const pteron_backend *const backends[] = {&CHAIN};
    static const pteron_kernel *const kernels[] = {&SHRINK};
    static const pteron_plugin plugin = {PTERON_TABLE_VERSION, backends, 1, kernels, 1};
    return &plugin;
}
