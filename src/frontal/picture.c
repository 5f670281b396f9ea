/* A front's columns are those of its own rows and its children's, so their squares are too. */
#include "frontal/picture.h"

#include <string.h>

#include "base/alloc.h"

static int square_of(int64_t position, int32_t positions, int side) {
    return (int)(position * side / positions);
}

cs_status cs_draw_r(const cs_analysis *analysis, int side, uint64_t *lines, cs_error *err) {
    const cs_pattern *matrix = cs_front_lists(analysis);
    const int32_t n = matrix->cols;
    uint64_t *squares; /* by front */
    CS_CHECK(CS_NEW_ZEROED(squares, analysis->node_count, err));
    memset(lines, 0, (size_t)side * sizeof *lines);
    for (int32_t front = 0; front < analysis->node_count; front++) {
        const cs_node *node = &analysis->nodes[front];
        const int32_t first = node->first_pivot, end = first + node->pivots;
        int64_t count;
        const int32_t *rows = cs_front_rows(analysis, node, &count);
        for (int64_t k = 0; k < count; k++) {
            const int32_t row = rows[k];
            for (int64_t entry = matrix->start[row]; entry < matrix->start[row + 1]; entry++)
                squares[front] |= UINT64_C(1) << square_of(analysis->position[matrix->index[entry]], n, side);
        }
        for (int line = square_of(end - 1, n, side); end > first && line >= square_of(first, n, side);
             line--) {
            squares[front] |= UINT64_C(1) << line;
            lines[line] |= squares[front] >> line << line;
        }
        if (node->parent >= 0)
            squares[node->parent] |= squares[front];
    }
    cs_free(squares);
    return CS_OK;
}
