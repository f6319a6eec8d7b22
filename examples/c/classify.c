/* classify MODEL.onnx FILE prints a model's five best guesses, with ONNX Runtime's C API and nothing of foveal's.
 *
 * FILE is a picture, be it a photograph or a drawing. For a model exported with --input strokes, it is a drawing in
 * JSON: [[xs, ys], ...], or a Quick, Draw! record. The model does all the resizing, cropping and rasterising itself.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cjson/cJSON.h>
#include <onnxruntime_c_api.h>
#include <stb/stb_image.h>

enum { FORMAT_VERSION = 1, GUESSES = 5, MAX_JSON_BYTES = 1 << 23 };

static const OrtApi *ort;
static OrtAllocator *allocator;

static void require(bool holds, const char *subject, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "classify: %s: %s\n", subject, otherwise);
    exit(EXIT_FAILURE);
}

static void check(OrtStatus *status) { require(!status, "ONNX Runtime", status ? ort->GetErrorMessage(status) : ""); }

/* What the file says of itself, such as its labels. */
static cJSON *read_metadata(const OrtSession *session, const char *path) {
    OrtModelMetadata *metadata;
    char *text;
    check(ort->SessionGetModelMetadata(session, &metadata));
    check(ort->ModelMetadataLookupCustomMetadataMap(metadata, allocator, "foveal", &text));
    cJSON *about = cJSON_Parse(text);
    require(about, path, "foveal did not write this model");
    double version = cJSON_GetNumberValue(cJSON_GetObjectItem(about, "format_version"));
    require(version <= FORMAT_VERSION, path, "its format is newer than this program");
    check(ort->AllocatorFree(allocator, text));
    ort->ReleaseModelMetadata(metadata);
    return about;
}

/* Makes a tensor, and returns its memory. */
static void *new_tensor(OrtValue **tensor, ONNXTensorElementDataType type, const int64_t *shape, size_t rank) {
    void *data;
    check(ort->CreateTensorAsOrtValue(allocator, shape, rank, type, tensor));
    check(ort->GetTensorMutableData(*tensor, &data));
    return data;
}

/* uint8 [1, height, width, channels], just as decoded. */
static OrtValue *read_image(const char *path) {
    int width, height, channels;
    stbi_uc *pixels = stbi_load(path, &width, &height, &channels, 0);
    require(pixels, path, "not a readable picture");
    OrtValue *tensor;
    void *data = new_tensor(&tensor, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, (int64_t[]){1, height, width, channels}, 4);
    memcpy(data, pixels, (size_t)height * (size_t)width * (size_t)channels);
    stbi_image_free(pixels);
    return tensor;
}

static cJSON *read_json(const char *path) {
    static char text[MAX_JSON_BYTES];
    FILE *file = fopen(path, "rb");
    require(file, path, "cannot be opened");
    cJSON *json = cJSON_ParseWithLength(text, fread(text, 1, sizeof text, file));
    fclose(file);
    return json;
}

/* float32 [1, points, 3]: x, y, then 0 at a stroke's first point and 1 within it. */
static OrtValue *read_points(const char *path) {
    cJSON *json = read_json(path), *stroke;
    cJSON *strokes = cJSON_IsObject(json) ? cJSON_GetObjectItem(json, "drawing") : json;
    int64_t count = 0;
    cJSON_ArrayForEach(stroke, strokes) {
        int length = cJSON_GetArraySize(cJSON_GetArrayItem(stroke, 0));
        require(length == cJSON_GetArraySize(cJSON_GetArrayItem(stroke, 1)), path, "a stroke's xs and ys must pair up");
        count += length;
    }
    require(count > 0, path, "not a drawing as [[xs, ys], ...]");

    OrtValue *tensor;
    float *point = new_tensor(&tensor, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, (int64_t[]){1, count, 3}, 3);
    cJSON_ArrayForEach(stroke, strokes) {
        cJSON *first = cJSON_GetArrayItem(cJSON_GetArrayItem(stroke, 0), 0);
        cJSON *y = cJSON_GetArrayItem(cJSON_GetArrayItem(stroke, 1), 0);
        for (cJSON *x = first; x; x = x->next, y = y->next, point += 3) {
            require(cJSON_IsNumber(x) && cJSON_IsNumber(y), path, "coordinates must be numbers");
            point[0] = (float)x->valuedouble, point[1] = (float)y->valuedouble, point[2] = x != first;
        }
    }
    cJSON_Delete(json);
    return tensor;
}

/* A blank drawing's probabilities are all zero, and so it gets no guess. */
static void print_guesses(OrtValue *output, const cJSON *labels) {
    float *probabilities;
    size_t count;
    OrtTensorTypeAndShapeInfo *shape;
    check(ort->GetTensorMutableData(output, (void **)&probabilities));
    check(ort->GetTensorTypeAndShape(output, &shape));
    check(ort->GetTensorShapeElementCount(shape, &count));
    ort->ReleaseTensorTypeAndShapeInfo(shape);
    require(count > 0 && count == (size_t)cJSON_GetArraySize(labels), "the model", "its labels do not fit its output");

    for (int place = 0; place < GUESSES; place++) {
        int best = 0;
        for (int i = 1; i < (int)count; i++)
            if (probabilities[i] > probabilities[best]) best = i;
        if (probabilities[best] <= 0) break;
        printf("%.6f %s\n", probabilities[best], cJSON_GetStringValue(cJSON_GetArrayItem(labels, best)));
        probabilities[best] = 0;
    }
}

int main(int argc, char **argv) {
    require(argc == 3, "usage", "classify MODEL.onnx FILE");
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    require(ort, "ONNX Runtime", "the library is older than its header");

    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "classify", &environment));
    check(ort->CreateSessionOptions(&options));
    check(ort->SetIntraOpNumThreads(options, 1)); /* these networks are too small to repay a second */
    check(ort->CreateSession(environment, argv[1], options, &session));
    cJSON *about = read_metadata(session, argv[1]);

    char *input_name;
    check(ort->SessionGetInputName(session, 0, allocator, &input_name));
    bool takes_points = strcmp(input_name, "points") == 0;
    require(takes_points || strcmp(input_name, "image") == 0, argv[1], "not a picture or sketch model");
    OrtValue *input = takes_points ? read_points(argv[2]) : read_image(argv[2]), *output = NULL;
    check(ort->Run(session, NULL, (const char *[]){input_name}, (const OrtValue *[]){input}, 1,
                   (const char *[]){"probabilities"}, 1, &output));
    print_guesses(output, cJSON_GetObjectItem(cJSON_GetObjectItem(about, "classes"), "labels"));

    check(ort->AllocatorFree(allocator, input_name));
    cJSON_Delete(about);
    ort->ReleaseValue(output);
    ort->ReleaseValue(input);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(environment);
    return EXIT_SUCCESS;
}
