/* check record FILE    writes the baseline instruction set's results
 * check compare FILE   holds every supported set's results to them
 */
#include "check.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/random.h"

static void (*const SUBJECTS[])(void) = {check_images, check_losses, check_mesh, check_net, check_strokes};

static FILE *file;
static bool recording;
static char description[200];
static size_t results, failures;
static fv_random noise;
static void **allocations;
static size_t allocated;

static _Noreturn void stop(const char *cause) {
    fprintf(stderr, "%s, %s: %s\n", fv_isa_name(fv_active_isa()), description, cause);
    exit(EXIT_FAILURE);
}

void describe(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

void require(fv_status status) {
    if (status != FV_OK) stop("the kernel failed");
}

void *allocate(size_t count, size_t size) {
    allocations = realloc(allocations, (allocated + 1) * sizeof *allocations);
    if (!allocations || !(allocations[allocated] = calloc(count ? count : 1, size))) stop("out of memory");
    return allocations[allocated++];
}

size_t random_below(size_t limit) { return fv_random_bits(&noise) % limit; }

float *random_floats(size_t count, float low, float high) {
    float *values = allocate(count, sizeof(float));
    for (size_t i = 0; i < count; i++) values[i] = low + (high - low) * fv_random_unit(&noise);
    return values;
}

uint8_t *random_bytes(size_t count) {
    uint8_t *values = allocate(count, 1);
    for (size_t i = 0; i < count; i++) values[i] = (uint8_t)random_below(256);
    return values;
}

/* Records the values, or compares them to within absolute + relative * the greatest recorded magnitude. */
static void agree(const double *values, size_t count, double absolute, double relative) {
    results++;
    if (recording) {
        if (!fwrite(&count, sizeof count, 1, file) || fwrite(values, sizeof *values, count, file) < count)
            stop("cannot write");
        return;
    }
    size_t recorded;
    double *expected = allocate(count, sizeof(double)), greatest = 0;
    if (!fread(&recorded, sizeof recorded, 1, file) || recorded != count) stop("a different number of values");
    if (fread(expected, sizeof *expected, count, file) < count) stop("the record is cut short");
    for (size_t i = 0; i < count; i++)
        if (isfinite(expected[i])) greatest = fmax(greatest, fabs(expected[i]));
    for (size_t i = 0; i < count; i++) {
        bool same = values[i] == expected[i] || (isnan(values[i]) && isnan(expected[i]));
        if (same || fabs(values[i] - expected[i]) <= absolute + relative * greatest) continue;
        fprintf(stderr, "%s, %s: value %zu of %zu is %.9g, not %.9g\n", fv_isa_name(fv_active_isa()), description, i,
                count, values[i], expected[i]);
        failures++;
        return;
    }
}

#define AGREE_AS_DOUBLES(absolute, relative)                    \
    double *widened = allocate(count, sizeof(double));          \
    for (size_t i = 0; i < count; i++) widened[i] = values[i]; \
    agree(widened, count, absolute, relative)

void agree_floats(const float *values, size_t count, double tolerance) { AGREE_AS_DOUBLES(0, tolerance); }
void agree_bytes(const uint8_t *values, size_t count, int levels) { AGREE_AS_DOUBLES(levels, 0); }
void agree_integers(const int32_t *values, size_t count) { AGREE_AS_DOUBLES(0, 0); }
void agree_count(size_t value) { agree(&(double){(double)value}, 1, 0, 0); }

static void check_subjects(void) {
    for (size_t i = 0; i < sizeof SUBJECTS / sizeof *SUBJECTS; i++) {
        noise = fv_random_for(0, 0, i);
        SUBJECTS[i]();
        while (allocated) free(allocations[--allocated]);
    }
}

int main(int count, char **arguments) {
    recording = count == 3 && strcmp(arguments[1], "record") == 0;
    if (count != 3 || !(recording || strcmp(arguments[1], "compare") == 0)) {
        fputs("usage: check record|compare FILE\n", stderr);
        return EXIT_FAILURE;
    }
    if (!(file = fopen(arguments[2], recording ? "wb" : "rb"))) {
        perror(arguments[2]);
        return EXIT_FAILURE;
    }
    fv_set_threads(recording ? 1 : 3);
    bool passed = true;
    for (fv_isa isa = FV_BASELINE; isa < (recording ? FV_BASELINE + 1 : FV_ISA_COUNT); isa++) {
        if (fv_use_isa(isa) != FV_OK) continue;
        rewind(file);
        results = failures = 0;
        check_subjects();
        if (recording) printf("%s: recorded %zu results\n", fv_isa_name(isa), results);
        else printf("%s: %zu of %zu results agree\n", fv_isa_name(isa), results - failures, results);
        passed &= failures == 0;
    }
    return fclose(file) == 0 && passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
