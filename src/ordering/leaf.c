/* Minimum degree sees the separators around a leaf as its border (Pellegrini, Roman and Amestoy, Concurrency
 * Pract. Exper. 12(2), 2000). */
#include "ordering/leaf.h"

#include <string.h>

#include "ordering/minimum_degree.h"

/* So few columns stay as they are. They mostly become one front, and ordering them saves under 1% of the
 * fill. */
enum { UNORDERED = 12 };

/* Lists the rows that meet a leaf. */
static cs_status take_rows(const cs_column_set *columns, const int32_t *leaf, int32_t count, uint8_t *taken,
                           int32_t **rows, int32_t *found, cs_scratch *scratch, cs_error *err) {
    const cs_pattern *by_column = columns->structure.by_column;
    int64_t most = 0;
    for (int32_t v = 0; v < count; v++)
        most += cs_pattern_length(by_column, leaf[v]);
    CS_CHECK(CS_TAKE(*rows, most, scratch, err));
    for (int32_t v = 0; v < count; v++)
        for (int64_t k = by_column->start[leaf[v]]; k < by_column->start[leaf[v] + 1]; k++) {
            const int32_t row = by_column->index[k],
                          length = cs_pattern_length(columns->structure.by_row, row);
            if (length < 2 || length > columns->longest_row || taken[row])
                continue;
            taken[row] = 1;
            (*rows)[(*found)++] = row;
        }
    return CS_OK;
}

/* Copies rows into `local`, whose columns are the leaf's and then the others as they come. `column` gets
 * their old numbers. There is room for the border's rows in a graph. */
static cs_status localize(const cs_pattern *lists, const int32_t *rows, const int32_t *leaf,
                          cs_pattern *local, int32_t **column, cs_hand *hand, cs_error *err) {
    int32_t *number = hand->slots;
    int64_t entries = 0;
    for (int32_t i = 0; i < local->rows; i++)
        entries += cs_pattern_length(lists, rows[i]);
    CS_CHECK(CS_TAKE(local->start, local->rows + entries + 2, &hand->scratch, err));
    CS_CHECK(CS_TAKE(local->index, 2 * entries, &hand->scratch, err));
    CS_CHECK(CS_TAKE(*column, local->cols + entries, &hand->scratch, err));
    int32_t *old = *column, cols = local->cols;
    for (int32_t v = 0; v < cols; v++) {
        old[v] = leaf[v];
        number[old[v]] = v + 1;
    }
    local->start[0] = entries = 0;
    for (int32_t i = 0; i < local->rows; i++) {
        for (int64_t k = lists->start[rows[i]]; k < lists->start[rows[i] + 1]; k++) {
            const int32_t other = lists->index[k];
            if (!number[other]) {
                old[cols++] = other;
                number[other] = cols;
            }
            local->index[entries++] = number[other] - 1;
        }
        local->start[i + 1] = entries;
    }
    for (int32_t v = 0; v < cols; v++)
        number[old[v]] = 0;
    local->cols = cols;
    return CS_OK;
}

/* Gives each vertex of the border a row, with its neighbours in the leaf. */
static void mirror_border(cs_pattern *graph) {
    const int32_t count = graph->rows;
    const int64_t entries = cs_pattern_entries(graph);
    int64_t *cursor = graph->start + 1;
    memset(cursor + count, 0, (size_t)(graph->cols - count) * sizeof *cursor);
    for (int64_t k = 0; k < entries; k++)
        if (graph->index[k] >= count)
            cursor[graph->index[k]]++;
    cs_running_sum(cursor + count, graph->cols - count);
    for (int32_t v = count; v < graph->cols; v++)
        cursor[v] += entries;
    for (int32_t v = 0; v < count; v++)
        for (int64_t k = graph->start[v]; k < graph->start[v + 1]; k++)
            if (graph->index[k] >= count)
                graph->index[cursor[graph->index[k]]++] = v;
    graph->rows = graph->cols;
}

cs_status cs_order_leaf(const cs_column_set *columns, const int32_t *leaf, int32_t count, uint8_t *row_taken,
                        int32_t *order, cs_hand *hand, cs_error *err) {
    const cs_structure *whole = &columns->structure;
    cs_pattern local = {.rows = whole->by_row ? 0 : count, .cols = count};
    int32_t *rows, *column, *weight = NULL;
    if (whole->by_row) {
        CS_CHECK(take_rows(columns, leaf, count, row_taken, &rows, &local.rows, &hand->scratch, err));
        CS_CHECK(localize(whole->by_row, rows, leaf, &local, &column, hand, err));
    } else {
        CS_CHECK(localize(whole->by_column, leaf, leaf, &local, &column, hand, err));
        mirror_border(&local);
    }
    if (whole->weight) {
        CS_CHECK(CS_TAKE(weight, local.cols, &hand->scratch, err));
        for (int32_t v = 0; v < local.cols; v++)
            weight[v] = whole->weight[column[v]];
    }
    const cs_structure own = {whole->by_row ? &local : NULL, whole->by_row ? NULL : &local, weight};
    CS_CHECK(cs_minimum_degree(own, count, order, &hand->scratch, hand->workers, err));
    for (int32_t k = 0; k < count; k++)
        order[k] = column[order[k]];
    return CS_OK;
}

cs_status cs_order_by_levels(const cs_column_set *columns, const cs_levels *levels, int32_t *order,
                             int32_t count, cs_hand *hand, cs_error *err) {
    const cs_scratch_mark mark = hand->scratch.top;
    int32_t *copy;
    cs_cut cut;
    if (count <= UNORDERED)
        return CS_OK;
    CS_CHECK(CS_TAKE(copy, count, &hand->scratch, err));
    CS_CHECK(CS_TAKE(cut.part, count, &hand->scratch, err));
    memcpy(copy, order, (size_t)count * sizeof *copy);
    CS_CHECK(cs_levels_cut(levels, copy, count, &cut, hand, err));
    if (cs_levels_credit(levels, &cut, count)) {
        const cs_levels below = cs_levels_below(levels, &cut);
        int32_t left = 0;
        for (int32_t v = 0; v < count; v++)
            left += cut.part[v] == CS_LEFT;
        int32_t *next[CS_PARTS] = {order, order + left, order + count - cut.length};
        for (int32_t v = 0; v < count; v++)
            *next[cut.part[v]]++ = copy[v];
        CS_CHECK(cs_order_by_levels(columns, &below, order, left, hand, err));
        CS_CHECK(cs_order_by_levels(columns, &below, order + left, count - cut.length - left, hand, err));
    } else {
        CS_CHECK(cs_order_leaf(columns, copy, count, NULL, order, hand, err));
    }
    cs_scratch_rewind(&hand->scratch, mark);
    return CS_OK;
}
