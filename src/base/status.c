/* Filling the failure record. */
#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>

void cs_describe(cs_error *err, cs_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->status = status;
    err->code = 0;
    err->name[0] = '\0';
    err->function[0] = '\0';
}

void cs_blame_vendor(cs_error *err, int code, const char *name, const char *function) {
    err->code = code;
    snprintf(err->name, sizeof err->name, "%s", name);
    snprintf(err->function, sizeof err->function, "%s", function);
}
