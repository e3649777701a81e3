// Backends and kernels in C: extensions PLUGIN, where PLUGIN is built from examples/plugin.c.
#include "check.h"

#define CHAIN "examples/custom_backend.pte"

// A delegate that adds a step to each element, and makes the step larger with each run.
typedef struct {
    float first_step, step;
    const float *x;
    float *y;
} counter;

static pteron_status counter_init(void *live, pteron_init *init) {
    const char *step = init->option(init, "step");
    const uint8_t *data;
    size_t size;
    CHECK(init->processed_size == 7 && init->spec_count == 0 && !init->option(init, "other"));
    if (!step) return init->fail(init, PTERON_ERROR_INVALID_INPUT, "set a step");
    if (!strcmp(step, "stored")) return init->named_data(init, "step", &data, &size);
    if (!strcmp(step, "silent")) return PTERON_ERROR_UNSUPPORTED;
    counter *self = malloc(sizeof *self);
    self->first_step = self->step = (float)atof(step);
    init->delegate = self;
    if (strcmp(step, "careless")) init->input_count = 1;
    ++*(int *)live;
    return PTERON_OK;
}

static void add_step(void *delegate, size_t index, size_t worker) {
    counter *self = delegate;
    CHECK(worker < 2);
    self->y[index] = self->x[index] + self->step;
}

static pteron_status counter_execute(void *delegate, pteron_call *call) {
    counter *self = delegate;
    pteron_tensor *x = &call->args[0].tensor, *y = &call->args[1].tensor, copy = *y;
    CHECK(call->count == 2 && call->threads == 2);
    CHECK(call->resize(call, x, 1, x->shape) != PTERON_OK && call->resize(call, &copy, 1, x->shape) != PTERON_OK);
    if (x->shape[0] == 1) return call->resize(call, y, 1, (size_t[]){1000});
    void *scratch;
    OK(call->resize(call, y, 1, x->shape));
    for (int i = 0; i < 100; i++) OK(call->scratch(call, y->bytes, &scratch));
    self->x = x->data, self->y = scratch;
    call->parallel_for(call, x->shape[0], add_step, self);
    memcpy(y->data, scratch, y->bytes);
    self->step++;
    return PTERON_OK;
}

static int live;

static void counter_destroy(void *delegate) {
    live--;
    free(delegate);
}

static pteron_status counter_reset(void *delegate) {
    ((counter *)delegate)->step = ((counter *)delegate)->first_step;
    return PTERON_OK;
}

static size_t counter_state_size(void *delegate) { return sizeof((counter *)delegate)->step; }

static pteron_status counter_save(void *delegate, uint8_t *state) {
    memcpy(state, &((counter *)delegate)->step, sizeof(float));
    return PTERON_OK;
}

static pteron_status counter_restore(void *delegate, const uint8_t *state, size_t size) {
    CHECK(size == sizeof(float));
    memcpy(&((counter *)delegate)->step, state, size);
    return PTERON_OK;
}

static const pteron_backend COUNTER = {
    PTERON_TABLE_VERSION, "ChainBackend",     &live,        counter_init,    counter_execute, counter_destroy,
    counter_reset,        counter_state_size, counter_save, counter_restore,
};

static void backends(void) {
    pteron_options *options;
    pteron_program *program;
    pteron_method *method;
    OK(pteron_options_new(&options));
    OK(pteron_options_set_threads(options, 2));
    OK(pteron_program_open(CHAIN, &program));
    FAILS(pteron_method_load(program, "forward", options, &method), PTERON_ERROR_UNSUPPORTED, "ChainBackend");

    pteron_backend bad[4] = {COUNTER, COUNTER, COUNTER, COUNTER};
    bad[0].version = 0, bad[1].version++, bad[2].execute = NULL, bad[3].save_state = NULL;
    FAILS(pteron_options_add_backend(options, &bad[0]), PTERON_ERROR_INVALID_INPUT, "PTERON_TABLE_VERSION");
    FAILS(pteron_options_add_backend(options, &bad[1]), PTERON_ERROR_UNSUPPORTED, "upgrade pteron");
    FAILS(pteron_options_add_backend(options, &bad[2]), PTERON_ERROR_INVALID_INPUT, "`execute`");
    FAILS(pteron_options_add_backend(options, &bad[3]), PTERON_ERROR_INVALID_INPUT, "`save_state`");
    OK(pteron_options_add_backend(options, &COUNTER));

    OK(pteron_options_set_backend_option(options, "XnnpackBackend", "step", "1"));
    FAILS(pteron_method_load(program, "forward", options, &method), PTERON_ERROR_INVALID_INPUT, "set a step");
    const struct {
        const char *step, *part;
        pteron_status status;
    } failures[] = {
        {"stored", "\"step\"", PTERON_ERROR_NOT_FOUND},
        {"silent", "status 4", PTERON_ERROR_UNSUPPORTED},
        {"careless", "input_count", PTERON_ERROR_EXECUTION},
    };
    for (int i = 0; i < 3; i++) {
        OK(pteron_options_set_backend_option(options, "ChainBackend", "step", failures[i].step));
        FAILS(pteron_method_load(program, "forward", options, &method), failures[i].status, failures[i].part);
    }

    // The model adds its input to the delegate's result.
    OK(pteron_options_set_backend_option(options, "ChainBackend", "step", "10"));
    OK(pteron_method_load(program, "forward", options, &method));
    pteron_options_free(options);
    pteron_value x = floats((float[]){1, 2, 3}, 3), one = floats((float[]){1}, 1);
    pteron_snapshot *snapshot;
    CHECK(live == 1 && run(method, x)[2] == 16);
    OK(pteron_method_snapshot(method, &snapshot));
    OK(pteron_method_set_input(method, 0, &one));
    FAILS(pteron_method_run(method), PTERON_ERROR_EXECUTION, "(ChainBackend) of `forward`: the result has shape [1000]");
    // The delegate has state, and may have changed it before it failed.
    OK(pteron_method_set_input(method, 0, &x));
    FAILS(pteron_method_run(method), PTERON_ERROR_INVALID_INPUT, "restore a snapshot");
    OK(pteron_method_restore(method, snapshot));
    CHECK(run(method, x)[2] == 17 && run(method, x)[2] == 18);
    OK(pteron_method_restore(method, snapshot));
    CHECK(run(method, x)[2] == 17);
    OK(pteron_method_reset(method));
    CHECK(run(method, x)[2] == 16);
    pteron_snapshot_free(snapshot);
    pteron_method_free(method);
    pteron_program_free(program);
    CHECK(live == 0);
}

// Stands in for a standard operator, and fills its first result with zeros.
static pteron_status layer_norm(void *calls, pteron_call *call) {
    const pteron_value *args = call->args;
    CHECK(call->count == 8 && args[1].kind == PTERON_KIND_INTS && args[1].count == 1);
    CHECK(*(const int64_t *)args[1].items == 8 && args[2].kind == PTERON_KIND_TENSOR && args[4].real == 1e-5);
    OK(call->resize(call, &args[5].tensor, 2, args[0].tensor.shape));
    memset(args[5].tensor.data, 0, args[5].tensor.bytes);
    ++*(int *)calls;
    return PTERON_OK;
}

static void kernels(void) {
    int calls = 0;
    pteron_kernel kernel = {PTERON_TABLE_VERSION, "aten::native_layer_norm(Tensor x) -> Tensor", &calls, layer_norm};
    pteron_options *options;
    OK(pteron_options_new(&options));
    FAILS(pteron_options_add_kernel(options, &kernel), PTERON_ERROR_INVALID_INPUT, "out variant");
    kernel.schema =
        "aten::native_layer_norm.out(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float eps, "
        "*, Tensor(a!) out0, Tensor(b!) out1, Tensor(c!) out2) -> (Tensor(a!), Tensor(b!), Tensor(c!))";
    OK(pteron_options_add_kernel(options, &kernel));
    pteron_method *method = load(FIXTURE("rows.portable.pte"), "forward", options);
    pteron_value x = floats((float[]){1, 2, 3, 4, 8, 7, 6, 5}, 8);
    x.tensor.rank = 2, x.tensor.shape[0] = 2, x.tensor.shape[1] = 4;
    const float *y = run(method, x);
    CHECK(calls == 1 && y[0] != 0 && !memcmp(y, y + 3, 12));  // Both rows are the last layer's bias.
    pteron_method_free(method);
    pteron_options_free(options);
}

static void plugins(const char *plugin) {
    pteron_options *options;
    OK(pteron_options_new(&options));
    FAILS(pteron_options_add_plugin(options, "no/such.so"), PTERON_ERROR_IO, "does not exist");
    FAILS(pteron_options_add_plugin(options, "README.md"), PTERON_ERROR_IO, "cannot load plugin README.md");
    FAILS(pteron_options_add_plugin(options, "libm.so.6"), PTERON_ERROR_INVALID_INPUT, "pteron_plugin_entry");
    OK(pteron_options_add_plugin(options, plugin));
    pteron_method *chain = load(CHAIN, "forward", options), *shrink = load("examples/custom_kernel.pte", "forward", options);
    pteron_options_free(options);
    pteron_value x = floats((float[]){-2, 0, 0.5, 3}, 4);
    CHECK(fabsf(run(chain, x)[3] - (expf(sinf(3)) + 3)) < 1e-6f);
    CHECK(!memcmp(run(shrink, x), (float[]){-2.5, 0, 0, 4.5}, 16));
    pteron_method_free(chain);
    pteron_method_free(shrink);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    backends();
    kernels();
    plugins(argv[1]);
    return 0;
}
