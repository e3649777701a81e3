// Loading, metadata, inputs and outputs, state, limits, threads and the log.
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "check.h"

// Compares `forward` with PyTorch's answer to the example, both of which the fixture carries.
static void check_network(const pteron_program *program, const pteron_options *options) {
    pteron_method *example, *expected, *forward;
    OK(pteron_method_load(program, "example", NULL, &example));
    OK(pteron_method_load(program, "expected", NULL, &expected));
    OK(pteron_method_load(program, "forward", options, &forward));
    const float *found = run(forward, result(example));
    pteron_tensor answer = result(expected).tensor;
    CHECK(answer.bytes > 0);
    for (size_t i = 0; i < answer.bytes / 4; i++) CHECK(fabsf(found[i] - ((float *)answer.data)[i]) < 1e-5f);
    pteron_method_free(example);
    pteron_method_free(expected);
    pteron_method_free(forward);
}

static char *slurp(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    char *bytes = malloc(1 << 16);
    CHECK(file && bytes);
    *size = fread(bytes + 1, 1, (1 << 16) - 1, file);  // Misaligned on purpose.
    fclose(file);
    return bytes;
}

static int releases;

static void release(void *bytes) {
    releases++;
    free(bytes);
}

static void loading(void) {
    pteron_program *program;
    pteron_method *method;
    OK(pteron_program_read(FIXTURE("residual.xnnpack.pte"), &program));
    check_network(program, NULL);
    pteron_program_free(program);
    FAILS(pteron_program_open("nothing.pte", &program), PTERON_ERROR_IO, "nothing.pte does not exist");
    CHECK(program == NULL);
    FAILS(pteron_program_open("README.md", &program), PTERON_ERROR_INVALID_FILE, "README.md");

    size_t size;
    char *bytes = slurp(FIXTURE("external.pte"), &size);
    OK(pteron_program_from_memory(bytes + 1, size, release, bytes, &program));
    FAILS(pteron_method_load(program, "forward", NULL, &method), PTERON_ERROR_NOT_FOUND, ".ptd");
    FAILS(pteron_method_load(program, "backward", NULL, &method), PTERON_ERROR_NOT_FOUND, "forward");
    FAILS(pteron_program_add_data(program, "README.md"), PTERON_ERROR_INVALID_FILE, "README.md");
    bytes = slurp(FIXTURE("external.ptd"), &size);
    OK(pteron_program_add_data_from_memory(program, bytes + 1, size, release, bytes));
    check_network(program, NULL);
    CHECK(releases == 0);
    pteron_program_free(program);
    CHECK(releases == 2);
    bytes = slurp(FIXTURE("external.pte"), &size);
    FAILS(pteron_program_from_memory(bytes + 1, size / 2, release, bytes, &program), PTERON_ERROR_INVALID_FILE, "");
    CHECK(releases == 3);
}

// Two files inside a third, at odd offsets, as in an APK.
static void descriptors(void) {
    size_t size, data_size;
    char *model = slurp(FIXTURE("external.pte"), &size), *data = slurp(FIXTURE("external.ptd"), &data_size);
    FILE *archive = tmpfile();
    int fd = fileno(archive);
    CHECK(pwrite(fd, model + 1, size, 5001) == (ssize_t)size);
    CHECK(pwrite(fd, data + 1, data_size, 20003) == (ssize_t)data_size);
    pteron_program *program;
    FAILS(pteron_program_from_fd(fd, 5001, 1 << 20, &program), PTERON_ERROR_IO, "at offset 5001");
    FAILS(pteron_program_from_fd(fd, UINT64_MAX, 2, &program), PTERON_ERROR_IO, "offset");
    FAILS(pteron_program_from_fd(-1, 0, 0, &program), PTERON_ERROR_IO, "descriptor");
    OK(pteron_program_from_fd(fd, 5001, size, &program));
    OK(pteron_program_add_data_from_fd(program, fd, 20003, 0));
    CHECK(fclose(archive) == 0);
    check_network(program, NULL);
    pteron_program_free(program);
    free(model);
    free(data);
}

static void metadata(void) {
    pteron_program *program;
    pteron_meta *meta;
    OK(pteron_program_open(FIXTURE("rows.xnnpack.pte"), &program));
    CHECK(!strcmp(pteron_program_method_name(program, 0), "forward") && !pteron_program_method_name(program, 3));
    OK(pteron_program_meta(program, "forward", &meta));
    pteron_program_free(program);
    CHECK(pteron_meta_input_count(meta) == 1 && pteron_meta_output_count(meta) == 1);
    pteron_value value;
    bool dynamic = false;
    OK(pteron_meta_input(meta, 0, &value, &dynamic));
    CHECK(value.kind == PTERON_KIND_TENSOR && value.tensor.dtype == PTERON_FLOAT32 && dynamic);
    CHECK(value.tensor.rank == 2 && value.tensor.shape[0] == 6 && value.tensor.bytes == 96 && !value.tensor.data);
    OK(pteron_meta_output(meta, 0, &value, NULL));
    CHECK(value.tensor.shape[1] == 3 && pteron_meta_bytes_needed(meta) >= 96);
    FAILS(pteron_meta_input(meta, 1, &value, NULL), PTERON_ERROR_INVALID_INPUT, "no input 1");
    CHECK(!strcmp(pteron_meta_backend(meta, 0), "XnnpackBackend") && !pteron_meta_backend(meta, 99));
    CHECK(!strcmp(pteron_meta_operator(meta, 0), "aten::native_layer_norm.out") && !pteron_meta_operator(meta, 99));
    pteron_meta_free(meta);

    pteron_method *answer = load(FIXTURE("total.pte"), "answer", NULL), *name = load(FIXTURE("total.pte"), "name", NULL);
    CHECK(result(answer).kind == PTERON_KIND_INT && result(answer).integer == 42);
    value = result(name);
    CHECK(value.kind == PTERON_KIND_TEXT && value.count == 5 && !memcmp(value.items, "total", 5));
    pteron_method_free(answer);
    pteron_method_free(name);
}

static void inputs(void) {
    pteron_method *method = load(FIXTURE("rows.portable.pte"), "forward", NULL);
    float rows[] = {1, 2, 3, 4, 5, 6, 7, 8}, columns[] = {1, 5, 2, 6, 3, 7, 4, 8}, copied[6];
    pteron_value input = floats(rows, 8), output;
    FAILS(pteron_method_run(method), PTERON_ERROR_INVALID_INPUT, "is not set");
    FAILS(pteron_method_output(method, 0, &output), PTERON_ERROR_INVALID_INPUT, "no results");
    FAILS(pteron_method_set_input(method, 0, &input), PTERON_ERROR_INVALID_INPUT, "rank 2");
    input.tensor.rank = 2, input.tensor.shape[0] = 2, input.tensor.shape[1] = 4;
    memcpy(copied, run(method, input), sizeof copied);
    input.tensor.data = columns, input.tensor.dim_order[0] = 1;
    CHECK(!memcmp(copied, run(method, input), sizeof copied));

    pteron_tensor buffer;
    OK(pteron_method_input_buffer(method, 0, 0, NULL, &buffer));
    CHECK(buffer.shape[0] == 6 && buffer.bytes == 96);
    FAILS(pteron_method_input_buffer(method, 0, 2, (size_t[]){7, 4}, &buffer), PTERON_ERROR_INVALID_INPUT, "at most 6");
    OK(pteron_method_input_buffer(method, 0, 2, input.tensor.shape, &buffer));
    memcpy(buffer.data, rows, buffer.bytes);
    output = result(method);
    CHECK(output.tensor.shape[0] == 2 && output.tensor.bytes == 24 && !memcmp(copied, output.tensor.data, 24));

    pteron_value bad[7] = {input, input, input, input, input, input, input};
    bad[0].kind = 77, bad[1].tensor.dtype = 99, bad[2].tensor.rank = 17, bad[3].tensor.bytes = 31;
    bad[4].tensor.data = NULL, bad[5].tensor.dim_order[1] = 1, bad[6].tensor.dtype = PTERON_INT32;
    for (int i = 0; i < 7; i++) CHECK(pteron_method_set_input(method, 0, &bad[i]) == PTERON_ERROR_INVALID_INPUT);
    pteron_method_free(method);
}

static void state(void) {
    pteron_method *total = load(FIXTURE("total.pte"), "add", NULL);
    pteron_value step = floats((float[]){1, 2}, 2), output;
    pteron_snapshot *snapshot;
    CHECK(run(total, step)[1] == 22);
    OK(pteron_method_snapshot(total, &snapshot));
    OK(pteron_method_output(total, 0, &output));
    CHECK(run(total, output)[1] == 44);  // The output is fed back.
    OK(pteron_method_restore(total, snapshot));
    CHECK(run(total, step)[1] == 24);
    OK(pteron_method_reset(total));
    pteron_method_cancel(total);
    OK(pteron_method_set_input(total, 0, &step));
    FAILS(pteron_method_run(total), PTERON_ERROR_CANCELLED, "cancelled");
    CHECK(run(total, step)[1] == 22);
    pteron_method_cancel(total);  // Too late for that run.
    OK(pteron_method_reset(total));
    CHECK(run(total, step)[1] == 22);
    pteron_snapshot_free(snapshot);
    pteron_method_free(total);
}

static void groups(void) {
    pteron_program *program;
    pteron_method *group[2], *add, *subtract;
    pteron_snapshot *snapshot;
    pteron_value step = floats((float[]){1, 2}, 2);
    const char *names[] = {"add", "subtract"}, *wrong[] = {"add", "divide"};
    OK(pteron_program_open(FIXTURE("shared_total.pte"), &program));
    OK(pteron_method_load(program, "add", NULL, &add));
    FAILS(pteron_method_load(program, "subtract", NULL, &subtract), PTERON_ERROR_INVALID_INPUT, "method group");
    FAILS(pteron_method_load_group(program, wrong, 2, NULL, group), PTERON_ERROR_NOT_FOUND, "divide");
    CHECK(!group[0] && !group[1]);
    FAILS(pteron_method_load_group(program, names, 0, NULL, group), PTERON_ERROR_INVALID_INPUT, "at least one");
    FAILS(pteron_method_load_group(program, names, 2, NULL, NULL), PTERON_ERROR_INVALID_INPUT, "`out` is NULL");
    OK(pteron_method_load_group(program, names, 2, NULL, group));
    pteron_program_free(program);

    CHECK(run(group[0], step)[1] == 2 && run(group[0], step)[1] == 4);
    OK(pteron_method_snapshot(group[0], &snapshot));
    CHECK(run(group[1], step)[1] == 2);
    OK(pteron_method_restore(group[1], snapshot));
    FAILS(pteron_method_restore(add, snapshot), PTERON_ERROR_INVALID_INPUT, "a group's");
    CHECK(run(group[0], step)[1] == 6);
    OK(pteron_method_reset(group[1]));
    pteron_method_free(group[1]);
    CHECK(run(group[0], step)[1] == 2);
    pteron_method_free(group[0]);
    pteron_method_free(add);
    pteron_snapshot_free(snapshot);
}

static void changed_file(void) {
    size_t size;
    char *model = slurp(FIXTURE("total.pte"), &size);
    FILE *file = tmpfile();
    pteron_program *program;
    pteron_method *add, *again;
    pteron_value step = floats((float[]){1, 2}, 2);
    CHECK(pwrite(fileno(file), model + 1, size, 5001) == (ssize_t)size);
    OK(pteron_program_from_fd(fileno(file), 5001, size, &program));
    OK(pteron_method_load(program, "add", NULL, &add));
    CHECK(ftruncate(fileno(file), 0) == 0 && fclose(file) == 0);
    OK(pteron_method_set_input(add, 0, &step));
    FAILS(pteron_method_run(add), PTERON_ERROR_IO, "changed while it was in use");
    FAILS(pteron_method_load(program, "add", NULL, &again), PTERON_ERROR_IO, "changed while it was in use");
    pteron_method_free(add);
    pteron_program_free(program);
    free(model);
}

static void count_message(void *count, pteron_log_level level, const char *message) {
    *(int *)count += level == PTERON_LOG_DEBUG && strstr(message, "`forward`");
}

static void *share(void *program) {
    check_network(program, NULL);
    return NULL;
}

static void options_and_threads(void) {
    pteron_program *program;
    pteron_options *options;
    pteron_method *method;
    OK(pteron_program_open(FIXTURE("residual.portable.pte"), &program));
    OK(pteron_options_new(&options));
    OK(pteron_options_set_threads(options, 3));
    OK(pteron_options_set_optimize(options, false));
    OK(pteron_options_set_seed(options, 7));
    OK(pteron_options_set_precision(options, PTERON_PRECISION_FILE));
    OK(pteron_options_set_limit(options, PTERON_LIMIT_TIMEOUT_MS, 600000));
    int messages = 0;
    pteron_set_log_callback(count_message, &messages, PTERON_LOG_DEBUG);
    check_network(program, options);
    pteron_set_log_callback(count_message, &messages, PTERON_LOG_WARNING);
    check_network(program, options);
    CHECK(messages == 1);
    pteron_set_log_callback(NULL, NULL, 0);

    pthread_t threads[3];
    for (int i = 0; i < 3; i++) CHECK(pthread_create(&threads[i], NULL, share, program) == 0);
    for (int i = 0; i < 3; i++) CHECK(pthread_join(threads[i], NULL) == 0);

    FAILS(pteron_options_set_device(options, "tpu"), PTERON_ERROR_INVALID_INPUT, "gpu:NAME");
    FAILS(pteron_options_set_placement(options, "some"), PTERON_ERROR_INVALID_INPUT, "auto or all");
    OK(pteron_options_set_placement(options, "all"));
    OK(pteron_options_set_device(options, "gpu:no such adapter"));
    CHECK(pteron_method_load(program, "forward", options, &method) != PTERON_OK);
    OK(pteron_options_set_device(options, "cpu"));

    FAILS(pteron_options_set_limit(options, 0, 1), PTERON_ERROR_INVALID_INPUT, "PTERON_LIMIT_");
    OK(pteron_options_set_limit(options, PTERON_LIMIT_MEMORY, 100));
    FAILS(pteron_method_load(program, "forward", options, &method), PTERON_ERROR_LIMIT, "max_memory");
    pteron_options_free(options);
    pteron_program_free(program);
}

static void one_call_describes_an_input(void) {
    pteron_method *add = load(FIXTURE("total.pte"), "add", NULL);
    pteron_value input;
    OK(pteron_method_describe_input(add, 0, &input, NULL));
    CHECK(input.tensor.dtype == PTERON_FLOAT32 && input.tensor.bytes == 8);
    CHECK(run(add, pteron_tensor_value(PTERON_FLOAT32, 1, (size_t[]){2}, (float[]){1, 2}))[1] == 22);
    input = pteron_tensor_value(PTERON_FLOAT32, 1, NULL, NULL);
    FAILS(pteron_method_set_input(add, 0, &input), PTERON_ERROR_INVALID_INPUT, "");
    pteron_method_free(add);
}

static void training(void) {
    pteron_program *program;
    pteron_trainer *trainer;
    pteron_optimizer *optimizer;
    pteron_value inputs[2], value;
    OK(pteron_program_open(FIXTURE("training/inline.pte"), &program));
    OK(pteron_trainer_load(program, "forward", NULL, &trainer));
    pteron_program_free(program);
    FAILS(pteron_optimizer_sgd(-1, 0, 0, &optimizer), PTERON_ERROR_INVALID_INPUT, "learning rate");
    OK(pteron_optimizer_adamw(0.05, 0.9, 0.999, 1e-8, 0.1, &optimizer));
    FAILS(pteron_trainer_gradient(trainer, 0, &value), PTERON_ERROR_INVALID_INPUT, "forward_backward");
    pteron_method *answers = load(FIXTURE("training/answers.pte"), "adamw", NULL);
    const float *expected = result(answers).tensor.data;
    for (int step = 0; step < 20; step++) {
        char name[] = {'b', 'a', 't', 'c', 'h', '0' + step % 4, 0};
        pteron_method *batch = load(FIXTURE("training/answers.pte"), name, NULL);
        double loss;
        inputs[0] = result(batch);
        OK(pteron_method_output(batch, 1, &inputs[1]));
        OK(pteron_trainer_forward_backward(trainer, inputs, 2, &loss));
        OK(pteron_trainer_apply(trainer, optimizer));
        CHECK(fabs(loss - expected[step]) < 1e-4);
        pteron_method_free(batch);
    }
    CHECK(!strcmp(pteron_trainer_parameter_name(trainer, 3), "last.bias") && !pteron_trainer_parameter_name(trainer, 4));
    OK(pteron_trainer_parameter(trainer, 3, &value));
    CHECK(value.tensor.bytes == 12);
    FAILS(pteron_trainer_save(trainer, "nowhere/trained.ptd"), PTERON_ERROR_IO, "nowhere");
    pteron_method_free(answers);
    pteron_optimizer_free(optimizer);
    pteron_trainer_free(trainer);
}

static void null_pointers(void) {
    pteron_program *program;
    pteron_method *method;
    pteron_value value;
    FAILS(pteron_program_open(NULL, &program), PTERON_ERROR_INVALID_INPUT, "`path` is NULL");
    FAILS(pteron_program_open(FIXTURE("cond.pte"), NULL), PTERON_ERROR_INVALID_INPUT, "`out` is NULL");
    FAILS(pteron_program_from_memory(NULL, 8, NULL, NULL, &program), PTERON_ERROR_INVALID_INPUT, "`data` is NULL");
    FAILS(pteron_method_load(NULL, "forward", NULL, &method), PTERON_ERROR_INVALID_INPUT, "`program` is NULL");
    FAILS(pteron_method_run(NULL), PTERON_ERROR_INVALID_INPUT, "`method` is NULL");
    FAILS(pteron_meta_input(NULL, 0, &value, NULL), PTERON_ERROR_INVALID_INPUT, "`meta` is NULL");
    FAILS(pteron_options_set_threads(NULL, 1), PTERON_ERROR_INVALID_INPUT, "`options` is NULL");
    CHECK(!pteron_program_method_name(NULL, 0) && pteron_meta_input_count(NULL) == 0);
    pteron_program_free(NULL);
    pteron_method_free(NULL);
    pteron_method_cancel(NULL);
}

int main(void) {
    CHECK(strchr(pteron_version(), '.') && !strcmp(pteron_last_error(), ""));
    loading();
    descriptors();
    metadata();
    inputs();
    state();
    groups();
    changed_file();
    options_and_threads();
    one_call_describes_an_input();
    training();
    null_pointers();
    return 0;
}
