#include "dense/method.h"

const cs_dense_method *cs_unpivoted_method(int kind) {
    return NULL;
}
