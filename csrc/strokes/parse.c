/* Drawings from JSON lines and from Quick, Draw!'s binary records. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "strokes.h"

static const char TOO_MANY_POINTS[] = "the drawing has more than 100,000 points";
_Static_assert(FV_MAX_DRAWING_POINTS == 100000, "the message above states the limit");

static void start(fv_parsed_drawings *out) {
    out->point_count = out->stroke_count = out->count = out->position = 0;
    out->stroke_starts[0] = out->drawing_starts[0] = 0;
    out->timed = true;
    out->fault = NULL;
}

static void end_stroke(fv_parsed_drawings *out, size_t points) {
    if (points) out->stroke_starts[++out->stroke_count] = (int64_t)(out->point_count += points);
}

static void end_drawing(fv_parsed_drawings *out) { out->drawing_starts[++out->count] = (int64_t)out->stroke_count; }

static size_t points_in_open_drawing(const fv_parsed_drawings *out) {
    return out->point_count - (size_t)out->stroke_starts[out->drawing_starts[out->count]];
}

/* JSON lines. Each function takes the place where its part starts, and gives the place after it, or NULL for a fault.
 * The zero byte that ends the text matches nothing, so no loop needs to look for the end.
 */

typedef struct {
    fv_parsed_drawings *out;
    const char *text, *end;
} parser;

static const char *fail(const parser *p, const char *at, const char *fault) {
    p->out->position = (size_t)(at - p->text);
    p->out->fault = at == p->end || *at == '\n' ? "the line ends in the middle of the drawing" : fault;
    return NULL;
}

static inline bool is_digit(char c) { return (unsigned char)(c - '0') < 10; }

static inline const char *skip_spaces(const char *at) {
    while (*at == ' ' || *at == '\t' || *at == '\r') at++;
    return at;
}

enum { MOST_DIGITS = 18 }; /* any more are far below a float's precision */

static inline double power_of_ten(int64_t exponent) {
    static const double exact[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                                   1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
    return exponent <= MOST_DIGITS ? exact[exponent] : pow(10, (double)exponent);
}

/* Any JSON number. */
static const char *read_number(const parser *p, const char *at, double *value) {
    const uint64_t full = 100000000000000000u;
    const char *start = at;
    bool negative = *at == '-';
    at += negative;
    if (!is_digit(*at)) return fail(p, at, "expected a number");
    if (at[0] == '0' && is_digit(at[1])) return fail(p, at, "a number starts with a needless zero");
    uint64_t digits = 0;
    int64_t exponent = 0;
    for (; is_digit(*at); at++) {
        if (digits < full) digits = digits * 10 + (uint64_t)(*at - '0');
        else exponent++;
    }
    if (*at == '.') {
        if (!is_digit(*++at)) return fail(p, at, "expected a digit after the decimal point");
        for (; is_digit(*at); at++) {
            if (digits < full) digits = digits * 10 + (uint64_t)(*at - '0'), exponent--;
        }
    }
    if (*at == 'e' || *at == 'E') {
        int64_t sign = *++at == '-' ? -1 : 1, written = 0;
        at += *at == '-' || *at == '+';
        if (!is_digit(*at)) return fail(p, at, "expected a digit in the exponent");
        for (; is_digit(*at); at++) written = written < 1000000000 ? written * 10 + (*at - '0') : written;
        exponent += sign * written;
    }
    double size = (double)(int64_t)digits;
    if (digits && exponent) size = exponent < 0 ? size / power_of_ten(-exponent) : size * power_of_ten(exponent);
    if (size > FLT_MAX) return fail(p, start, "a number is too large");
    *value = negative ? -size : size;
    return at;
}

/* Nearly every number is a plain, short one, of a length that no branch predictor can guess. So the ends of all the
 * numbers in a window are found at once, and each is converted as a little-endian word, with no loop over its digits.
 */
enum { WINDOW = 64, WORD = 8 };

/* The next bytes, with digits turned into their values. */
static inline uint64_t digit_word(const char *at) {
    uint64_t word;
    memcpy(&word, at, WORD);
    return word ^ 0x3030303030303030u;
}

/* Bit i is set where byte i of the window is not a digit. A byte past ASCII may also set the bit after its own. */
static inline uint64_t find_stops(const char *window) {
    uint64_t stops = 0;
    for (int i = 0; i < WINDOW; i += WORD) {
        uint64_t digits = digit_word(window + i), tops = ((digits + 0x7676767676767676u) | digits) & 0x8080808080808080u;
        stops |= tops * 0x0002040810204081u >> 56 << i;
    }
    return stops;
}

static inline int32_t short_number(const char *at, size_t length) {
    uint64_t digits = digit_word(at) << 8 * (WORD - length);
    digits = (digits * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FFu;
    digits = (digits * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFFu;
    return (int32_t)(digits * (1 + (10000ull << 32)) >> 32);
}

/* From the `whole` digits before a point and the `places` after it. This is what read_number would give. */
static inline double short_decimal(const char *at, size_t whole, size_t places) {
    const size_t first = (places + 1) / 2, second = places - first;
    const char *rest = at + whole + 1;
    int64_t digits = short_number(at, whole) * (int64_t)power_of_ten((int64_t)first) + short_number(rest, first);
    if (second) digits = digits * (int64_t)power_of_ten((int64_t)second) + short_number(rest + first, second);
    return (double)digits / power_of_ten((int64_t)places);
}

/* Writes each number, less `origin`, to every `stride`th float. Each takes two bytes, which bounds the room needed. */
static inline __attribute__((always_inline)) const char *read_list(const parser *p, const char *at, float *to,
                                                                   size_t stride, double origin, size_t *count) {
    if (*at != '[') return fail(p, at, "expected a list of numbers: a stroke is [xs, ys] or [xs, ys, times]");
    at = skip_spaces(at + 1);
    size_t n = *count = 0;
    if (*at == ']') return at + 1;
    for (const char *window = NULL; window != at && p->end - at >= WINDOW + WORD;) {
        window = at;
        for (uint64_t stops = find_stops(window); stops; stops &= stops - 1) {
            const char *stop = window + __builtin_ctzll(stops);
            size_t length = (size_t)(stop - at);
            if (length == 0 && *stop == ' ') {
                at++;
                continue;
            }
            bool needless_zero = (*at == '0') & (length > 1);
            if ((length - 1 >= WORD) | needless_zero) goto any_numbers;
            double value = short_number(at, length);
            if (*stop == '.') {
                if (!(stops &= stops - 1)) break;
                const char *point = stop;
                size_t places = (size_t)((stop = window + __builtin_ctzll(stops)) - point - 1);
                if (places - 1 >= 2 * WORD || length + places > MOST_DIGITS) goto any_numbers;
                value = short_decimal(at, length, places);
            }
            if ((*stop != ',') & (*stop != ']')) goto any_numbers;
            to[stride * n++] = (float)(value - origin);
            at = stop + 1;
            if (*stop == ']') return *count = n, at;
        }
    }
any_numbers:
    do {
        double value;
        if (!(at = read_number(p, skip_spaces(at), &value))) return NULL;
        if (fabs(value -= origin) > FLT_MAX) return fail(p, at, "a number is too large");
        to[stride * n++] = (float)value;
        at = skip_spaces(at);
        if (*at != ',' && *at != ']') return fail(p, at, "expected , or ] after a number");
    } while (*at++ == ',');
    *count = n;
    return at;
}

static const char *read_stroke(const parser *p, const char *at, double *first_time) {
    fv_parsed_drawings *out = p->out;
    const char *start = at;
    size_t xs, ys, times;
    if (*at != '[') return fail(p, at, "expected a stroke: [xs, ys] or [xs, ys, times]");
    if (!(at = read_list(p, skip_spaces(at + 1), out->points + 2 * out->point_count, 2, 0, &xs))) return NULL;
    if (*(at = skip_spaces(at)) != ',') return fail(p, at, "a stroke needs a list of xs and a list of ys");
    if (!(at = read_list(p, skip_spaces(at + 1), out->points + 2 * out->point_count + 1, 2, 0, &ys))) return NULL;
    times = xs;
    if (*(at = skip_spaces(at)) == ',') {
        at = skip_spaces(at + 1);
        /* Clock times need more digits than a float has, so the first is taken from all while they are doubles. */
        if (xs && *at == '[' && isnan(*first_time) && !read_number(p, skip_spaces(at + 1), first_time)) return NULL;
        if (!(at = read_list(p, at, out->times + out->point_count, 1, *first_time, &times))) return NULL;
        at = skip_spaces(at);
    } else if (xs) {
        out->timed = false;
    }
    if (*at != ']') return fail(p, at, "expected the stroke to end: it is [xs, ys] or [xs, ys, times], not [x, y] pairs");
    if (xs != ys || xs != times) return fail(p, start, "a stroke's lists differ in length");
    end_stroke(out, xs);
    return at + 1;
}

static const char *read_drawing(const parser *p, const char *at) {
    double first_time = NAN;
    if (*at != '[') return fail(p, at, "expected a drawing: a list of strokes");
    at = skip_spaces(at + 1);
    for (bool more = *at != ']'; more;) {
        if (!(at = read_stroke(p, at, &first_time))) return NULL;
        if (points_in_open_drawing(p->out) > FV_MAX_DRAWING_POINTS) return fail(p, at - 1, TOO_MANY_POINTS);
        at = skip_spaces(at);
        if ((more = *at == ',')) at = skip_spaces(at + 1);
    }
    if (*at != ']') return fail(p, at, "expected , or ] after a stroke");
    end_drawing(p->out);
    return at + 1;
}

/* From an object's opening brace to the value of its own "drawing" key. */
static const char *find_drawing(const parser *p, const char *at) {
    static const char key[] = "drawing";
    const char *start = at;
    for (int64_t depth = 0; *at && *at != '\n'; at++) {
        if (*at != '"') {
            depth += (*at == '{') + (*at == '[') - (*at == '}') - (*at == ']');
            continue;
        }
        const char *name = ++at;
        for (; *at != '"'; at++) {
            if (*at == '\\') at++;
            if (!*at || *at == '\n') return fail(p, name - 1, "a string is not closed");
        }
        if (depth != 1 || at - name != sizeof key - 1 || memcmp(name, key, sizeof key - 1)) continue;
        const char *colon = skip_spaces(at + 1);
        if (*colon == ':') return skip_spaces(colon + 1);
    }
    return fail(p, start, "the record has no \"drawing\"");
}

static char *append(char *to, const char *from, const char *end) {
    return (char *)memcpy(to, from, (size_t)(end - from)) + (end - from);
}

fv_status fv_parse_drawing_lines(fv_parsed_drawings *out, char *rest, size_t *rest_length, const char *text,
                                 size_t length) {
    const parser p = {out, text, text + length};
    char *copy = rest;
    start(out);
    for (const char *at = skip_spaces(text); at < p.end; at = skip_spaces(at)) {
        if (*at == '{') {
            const char *drawing = find_drawing(&p, at), *after = drawing ? read_drawing(&p, drawing) : NULL;
            if (!after) return FV_INVALID;
            copy = append(copy, at, drawing);
            *copy++ = '0', *copy++ = ' '; /* the space keeps stray characters from joining the number */
            for (at = after; at < p.end && *at != '\n';) *copy++ = *at++;
        } else if (*at == '[') {
            if (!(at = read_drawing(&p, at))) return FV_INVALID;
            *copy++ = '{', *copy++ = '}';
            at = skip_spaces(at);
            if (at < p.end && *at != '\n') return fail(&p, at, "expected the line to end after the drawing"), FV_INVALID;
        } else if (*at != '\n') {
            return fail(&p, at, "expected a JSON record that holds a drawing, in UTF-8"), FV_INVALID;
        }
        if (at < p.end) *copy++ = *at++;
    }
    out->position = length;
    *rest_length = (size_t)(copy - rest);
    return FV_OK;
}

/* Binary records: the header, a count of strokes, and for each stroke a count of points, its xs and its ys. */

static size_t read_count(const uint8_t *at) { return at[0] | (size_t)at[1] << 8; }

/* Where the record at `at` ends, or 0 if that is past `length`. */
static size_t record_end(const uint8_t *bytes, size_t at, size_t length, size_t *points) {
    if ((at += FV_RECORD_HEADER + 2) > length) return 0;
    for (size_t strokes = read_count(bytes + at - 2); strokes; strokes--) {
        if (at + 2 > length) return 0;
        *points += read_count(bytes + at);
        at += 2 + 2 * read_count(bytes + at);
    }
    return at <= length ? at : 0;
}

fv_status fv_parse_drawing_records(fv_parsed_drawings *out, uint8_t *headers, const uint8_t *bytes, size_t length) {
    start(out);
    out->timed = false;
    for (;;) {
        size_t points = 0, end = record_end(bytes, out->position, length, &points);
        const uint8_t *record = bytes + out->position;
        if (length - out->position >= FV_RECORD_HEADER && record[10] > 1) out->fault = "this is not a Quick, Draw! record";
        else if (points > FV_MAX_DRAWING_POINTS) out->fault = TOO_MANY_POINTS;
        if (out->fault) return FV_INVALID;
        if (!end) return FV_OK;
        memcpy(headers + out->count * FV_RECORD_HEADER, record, FV_RECORD_HEADER);
        for (const uint8_t *at = record + FV_RECORD_HEADER + 2; at < bytes + end;) {
            size_t count = read_count(at);
            float *to = out->points + 2 * out->point_count;
            for (size_t i = 0; i < count; i++) to[2 * i] = at[2 + i], to[2 * i + 1] = at[2 + count + i];
            end_stroke(out, count);
            at += 2 + 2 * count;
        }
        end_drawing(out);
        out->position = end;
    }
}
