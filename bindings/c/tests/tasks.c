// Each task, on the tiny models of the fixtures.
#include <pteron_tasks.h>

#include "check.h"

#define TASKS(name) FIXTURE("tasks/" name)
#define GREEDY "{\"temperature\": 0, \"max_tokens\": 12}"

static pteron_model *open_model(const char *path, const char *task) {
    pteron_model *model;
    OK(pteron_model_open(path, NULL, &model));
    CHECK(strcmp(pteron_model_task(model), task) == 0);
    return model;
}

static pteron_piece next(pteron_stream *stream) {
    pteron_piece piece;
    OK(pteron_stream_next(stream, &piece));
    return piece;
}

// Checks that the pieces, and the result after them, have this text. It frees the stream.
static void gives(pteron_stream *stream, const char *expected) {
    char text[256] = "";
    for (pteron_piece piece; (piece = next(stream)).kind != PTERON_PIECE_DONE;) strcat(text, piece.text);
    const char *whole;
    OK(pteron_stream_format(stream, "text", &whole));
    CHECK(strcmp(text, expected) == 0 && strcmp(whole, expected) == 0);
    pteron_stream_free(stream);
}

static pteron_file read_file(const char *name, const char *path) {
    FILE *file = fopen(path, "rb");
    void *data = malloc(1 << 16);
    pteron_file read = {name, data, fread(data, 1, 1 << 16, file)};
    fclose(file);
    return read;
}

static void generating(void) {
    pteron_model *model = open_model(TASKS("chat"), "generate");
    pteron_stream *stream;
    pteron_prompt hello = {.text = "Hello"}, turns = {.messages = "[{\"role\": \"user\", \"content\": \"Hello\"}]"};
    OK(pteron_model_generate(model, &turns, GREEDY, &stream));
    gives(stream, "XCatc:Rrsssh");
    OK(pteron_model_generate(model, &hello, "{\"json_schema\": {\"const\": [1]}}", &stream));
    gives(stream, "[1]");
    FAILS(pteron_model_generate(model, &hello, "{\"heat\": 1}", &stream), PTERON_ERROR_INVALID_INPUT, "heat");
    FAILS(pteron_model_generate(model, &(pteron_prompt){0}, NULL, &stream), PTERON_ERROR_INVALID_INPUT, "`text`");
    FAILS(pteron_model_embed(model, NULL, 0, &stream), PTERON_ERROR_INVALID_INPUT, "generates text");

    OK(pteron_model_generate(model, &hello, GREEDY, &stream));
    OK(pteron_stream_pause_at_logits(stream));
    pteron_piece piece = next(stream);
    CHECK(piece.kind == PTERON_PIECE_LOGITS && piece.count == 101 && piece.token_count == 6 && piece.tokens[0] == 2);
    piece.values['!' - 28] = 1000;
    CHECK(strcmp(next(stream).text, "!") == 0);
    pteron_model_cancel(model);
    FAILS(pteron_stream_next(stream, &piece), PTERON_ERROR_CANCELLED, "cancelled");
    CHECK(piece.kind == PTERON_PIECE_DONE);
    pteron_stream_free(stream);

    // A stream keeps its model.
    OK(pteron_model_generate(model, &hello, GREEDY, &stream));
    pteron_model_free(model);
    gives(stream, "FJAJexJAJAJe");

    model = open_model(TASKS("vision"), "generate");
    pteron_prompt what = {.text = "What?", .images = &(pteron_picture){.path = TASKS("picture.png")}, .image_count = 1};
    OK(pteron_model_generate(model, &what, GREEDY, &stream));
    gives(stream, "MO(*`ff\"fN]g");
    pteron_model_free(model);
}

static void transcribing(void) {
    pteron_model *model = open_model(TASKS("speech"), "transcribe");
    pteron_stream *stream;
    OK(pteron_model_transcribe(model, &(pteron_audio){.path = TASKS("tones.flac")}, "{\"language\": \"de\"}", &stream));
    gives(stream, " tief hoch mittel");

    static float samples[16000];
    for (int i = 4000; i < 12000; i++) samples[i] = 0.3f * sinf(0.4f * i);
    OK(pteron_model_transcribe(model, &(pteron_audio){.rate = 16000}, "{\"timestamps\": true}", &stream));
    CHECK(next(stream).kind == PTERON_PIECE_NEEDS_SAMPLES && pteron_stream_progress(stream) == -1);
    OK(pteron_stream_feed(stream, samples, 16000));
    OK(pteron_stream_end_audio(stream));
    pteron_piece piece = next(stream);
    CHECK(strcmp(piece.text, " mid") == 0 && fabs(piece.start - 0.25) < 0.05 && fabs(piece.end - 0.75) < 0.05);
    const char *subtitles;
    OK(pteron_stream_format(stream, "vtt", &subtitles));
    CHECK(strstr(subtitles, "WEBVTT") && strstr(subtitles, "\nmid\n"));
    pteron_stream_free(stream);
    FAILS(pteron_model_transcribe(model, &(pteron_audio){.data = "no", .size = 2}, NULL, &stream),
          PTERON_ERROR_INVALID_INPUT, "cannot be read as audio");
    pteron_model_free(model);
}

static void embedding(void) {
    pteron_model *model = open_model(TASKS("sentences"), "embed");
    pteron_stream *stream;
    OK(pteron_model_embed(model, (const char *[]){"a cat", ""}, 2, &stream));
    pteron_piece piece = next(stream);
    CHECK(piece.kind == PTERON_PIECE_VECTOR && piece.count == 16 && fabs(piece.values[0] - 0.256898) < 1e-4);
    CHECK(next(stream).kind == PTERON_PIECE_VECTOR && next(stream).kind == PTERON_PIECE_DONE);
    pteron_stream_free(stream);
    pteron_model_free(model);
}

static void classifying(void) {
    pteron_file files[] = {read_file("model.pte", TASKS("pictures/model.pte")),
                           read_file("config.json", TASKS("pictures/config.json")),
                           read_file("preprocessor_config.json", TASKS("pictures/preprocessor_config.json"))};
    pteron_model *model;
    FAILS(pteron_model_from_files(files, 2, NULL, &model), PTERON_ERROR_NOT_FOUND, "preprocessor_config.json");
    OK(pteron_model_from_files(files, 3, NULL, &model));
    for (int i = 0; i < 3; i++) free((void *)files[i].data);
    pteron_stream *stream;
    OK(pteron_model_classify(model, &(pteron_picture){.path = TASKS("picture.png")}, 1, &stream));
    pteron_piece piece = next(stream);
    CHECK(piece.index == 1 && strcmp(piece.text, "bee") == 0 && fabs(piece.probability - 0.271) < 0.003);
    CHECK(next(stream).kind == PTERON_PIECE_DONE);
    pteron_stream_free(stream);
    pteron_model_free(model);
}

int main(void) {
    generating();
    transcribing();
    embedding();
    classifying();
    return 0;
}
