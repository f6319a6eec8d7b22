#include "core.h"

const char *fv_status_text(fv_status status) {
    switch (status) {
    case FV_OK: return "success";
    case FV_INVALID: return "an argument is outside its documented range";
    case FV_NO_MEMORY: return "working memory could not be allocated";
    }
    return "not a status";
}
