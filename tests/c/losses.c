#include <math.h>

#include "check.h"

static void check_focal(size_t batch, size_t classes, size_t positions, float reach) {
    size_t samples = batch * positions, count = samples * classes;
    float *logits = random_floats(count, -reach, reach), *soft = random_floats(count, 0, 1);
    float *losses = allocate(samples, sizeof(float)), *gradient = allocate(count, sizeof(float));
    int64_t *indices = allocate(samples, sizeof(int64_t));
    uint8_t *flags = allocate(count, 1);
    for (size_t i = 0; i < samples; i++) indices[i] = (int64_t)random_below(classes + 1) - 1;
    for (size_t i = 0; i < count; i++) flags[i] = random_below(classes) == 0;
    const void *targets[] = {[FV_TARGET_INDICES] = indices, [FV_TARGET_BYTES] = flags, [FV_TARGET_FLOATS] = soft};
    const float gammas[] = {0, 0.5f, 1, 2, 5};

    fv_focal_options o = {batch, classes, positions, .weights = random_floats(classes, 0, 2)};
    for (o.target = FV_TARGET_INDICES; o.target <= FV_TARGET_FLOATS; o.target++) {
        for (o.activation = FV_SOFTMAX; o.activation <= FV_SIGMOID; o.activation++) {
            for (o.balance = FV_BALANCE_NONE; o.balance <= FV_BALANCE_WEIGHTS; o.balance++) {
                o.gamma = gammas[random_below(5)];
                o.reduction = (fv_reduction)random_below(3);
                o.background = o.activation == FV_SIGMOID && random_below(2);
                describe("focal loss of %zu x %zu x %zu, target %d, activation %d, balance %d, gamma %g", batch, classes,
                         positions, o.target, o.activation, o.balance, o.gamma);
                require(fv_focal_loss(losses, gradient, logits, targets[o.target], &o));
                agree_floats(losses, o.reduction == FV_EACH ? samples : 1, 1e-5);
                agree_floats(gradient, count, 1e-5);
            }
        }
    }
}

static void check_seeker(size_t points, size_t candidates) {
    float *prediction = random_floats(2 * points, -1, 1), *targets = random_floats(2 * points * candidates, -1.3f, 1.3f);
    float *losses = allocate(points, sizeof(float)), *gradient = allocate(2 * points, sizeof(float));
    for (size_t i = 0; i < 2 * points * candidates; i++)
        if (random_below(6) == 0) targets[i] = NAN;
    for (fv_seeker_form form = FV_SEEKER_BLENDED; form <= FV_SEEKER_TIERS; form++) {
        for (fv_reduction reduction = FV_MEAN; reduction <= FV_EACH; reduction++) {
            describe("seeker loss of %zu x %zu, form %d, reduction %d", points, candidates, form, reduction);
            require(fv_seeker_loss(losses, gradient, prediction, targets, points, candidates, form, reduction));
            agree_floats(losses, reduction == FV_EACH ? points : 1, 1e-5);
            agree_floats(gradient, 2 * points, 1e-5);
        }
    }
}

void check_losses(void) {
    for (size_t classes = 1; classes < 20; classes++) check_focal(37, classes, 1, 6);
    check_focal(37, 77, 1, 6);
    check_focal(37, 5, 1, 1000);
    check_focal(3, 5, 70, 6);
    check_focal(4001, 5, 1, 6);
    for (size_t candidates = 1; candidates < 10; candidates++) check_seeker(37, candidates);
    check_seeker(20001, 4);
}
