// Assertions for the C tests, which run from the repository's root.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pteron.h>

#define CHECK(condition)                                                                                          \
    do {                                                                                                          \
        if (!(condition)) {                                                                                       \
            fprintf(stderr, "%s:%d: %s (last error: %s)\n", __FILE__, __LINE__, #condition, pteron_last_error()); \
            exit(1);                                                                                              \
        }                                                                                                         \
    } while (0)
#define OK(call) CHECK((call) == PTERON_OK)
#define FAILS(call, status, part) CHECK((call) == (status) && strstr(pteron_last_error(), part))
#define FIXTURE(name) "tests/fixtures/" name

static inline pteron_value floats(float *data, size_t count) {
    pteron_value value = {.kind = PTERON_KIND_TENSOR};
    value.tensor =
        (pteron_tensor){.dtype = PTERON_FLOAT32, .rank = 1, .shape = {count}, .data = data, .bytes = 4 * count};
    return value;
}

// The method keeps what it needs of its program.
static inline pteron_method *load(const char *path, const char *name, const pteron_options *options) {
    pteron_program *program;
    pteron_method *method;
    OK(pteron_program_open(path, &program));
    OK(pteron_method_load(program, name, options, &method));
    pteron_program_free(program);
    return method;
}

static inline pteron_value result(pteron_method *method) {
    pteron_value output;
    OK(pteron_method_run(method));
    OK(pteron_method_output(method, 0, &output));
    return output;
}

static inline const float *run(pteron_method *method, pteron_value input) {
    OK(pteron_method_set_input(method, 0, &input));
    return result(method).tensor.data;
}
