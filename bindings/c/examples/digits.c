// Classifies a picture of a digit: digits MODEL.pte
#include <stdio.h>

#include <pteron.h>

static const char *const SEVEN[8] = {
    "        ", " ###### ", "     ## ", "    ##  ", "    ##  ", "   ##   ", "   ##   ", "        ",
};

static pteron_status classify(const char *path, pteron_program **program, pteron_method **forward) {
    pteron_status status;
    if ((status = pteron_program_open(path, program))) return status;
    if ((status = pteron_method_load(*program, "forward", NULL, forward))) return status;

    // The picture is drawn straight into the method's memory.
    const size_t shape[] = {1, 1, 28, 28};
    pteron_tensor input;
    if ((status = pteron_method_input_buffer(*forward, 0, 4, shape, &input))) return status;
    if (input.dtype != PTERON_FLOAT32) return PTERON_ERROR_INVALID_INPUT;
    float *pixels = (float *)input.data;
    for (size_t at = 0; at < 28 * 28; at++) pixels[at] = SEVEN[at / 28 * 8 / 28][at % 28 * 8 / 28] == '#';

    pteron_value output;
    if ((status = pteron_method_run(*forward))) return status;
    if ((status = pteron_method_output(*forward, 0, &output))) return status;
    const float *scores = (const float *)output.tensor.data;
    size_t best = 0;
    for (size_t digit = 1; digit < output.tensor.bytes / sizeof *scores; digit++) {
        if (scores[digit] > scores[best]) best = digit;
    }
    printf("%zu\n", best);
    return PTERON_OK;
}

int main(int argc, char **argv) {
    pteron_program *program = NULL;
    pteron_method *forward = NULL;
    pteron_status status = classify(argc > 1 ? argv[1] : "digits.pte", &program, &forward);
    if (status != PTERON_OK) fprintf(stderr, "error %d: %s\n", status, pteron_last_error());
    pteron_method_free(forward);
    pteron_program_free(program);
    return status != PTERON_OK;
}
