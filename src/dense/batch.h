/* Private to this folder: one batch of items on the device, and the steps taken on it. */
#ifndef CS_DENSE_BATCH_H
#define CS_DENSE_BATCH_H

#include "backend/small_ops.h"
#include "dense/method.h"
#include "device/staging.h"

/* What the host hears of a batch: the summary of the reports, or from the fused operation alone its alarm. */
typedef struct {
    cs_report summary;
    bool alarm[CS_ALARM_PARTS];
} cs_mail;
_Static_assert(CS_COMPUTE_QUEUES * sizeof(cs_mail) <= CS_MAILBOX_BYTES, "the mailbox is too small");

struct cs_batch {
    cs_context *context;
    cs_queue *queue;
    const cs_dense_method *method;
    cs_route route;
    cs_standard standard;
    int64_t first;
    cs_lu lu;
    cs_report *summary; /* on the device, followed by a report for each item */
    cs_mail *mail;
    void *test_vectors;
    void *workspace; /* for factoring */
    void *narrow_workspace,
        *test_workspace; /* for narrow solves of b and of test vectors, where those are used */
};

static inline cs_report *cs_batch_reports(const cs_batch *batch) {
    return batch->summary + 1;
}

/* lu/method.c. Whether a job's items are better served by the vendor's batched routines than one at a time.
 */
bool cs_prefers_batched(int64_t count, int64_t rows, int64_t cols);

/* factor.c. Whether so many columns are better solved by our narrow kernels than by the vendor's getrs. */
bool cs_prefers_narrow(const cs_dense_job *job, int64_t items, int64_t rows, int64_t columns);
/* Adds to `cargo` what must be uploaded of the batch's share of `a`. */
void cs_batch_list_inputs(const cs_batch *batch, const cs_dense_job *job, cs_cargo *cargo);
/* Copies resident factors whose dtype is narrower than the job's, if there are any. */
cs_status cs_batch_widen(const cs_batch *batch, const cs_dense_job *job, cs_error *err);
/* Keeps of the loaded matrices only what the job reads. */
cs_status cs_batch_restrict(const cs_batch *batch, const cs_dense_job *job, cs_error *err);
/* Clears the reports, and fetches what is already known of the factors. */
cs_status cs_batch_begin(const cs_batch *batch, const cs_dense_job *job, cs_error *err);
/* Makes factors of what was loaded, and measures them. */
cs_status cs_batch_factor(const cs_batch *batch, const cs_dense_job *job, cs_error *err);

/* fused.c. Fills in `route` if the fused operation is to serve the job. */
cs_status cs_choose_fusing(cs_context *context, const cs_dense_job *job, const cs_view *shape,
                           cs_route *route, cs_error *err);
/* A packed stack, made row-major if `model` is, so that a transfer between the two reorders nothing. */
cs_view cs_laid_like(cs_view packed, const cs_view *model);
/* Where the batch's share of `a` is, once it has been loaded. */
cs_view cs_batch_matrices(const cs_batch *batch, const cs_dense_job *job);
/* Completes `args`, which has its sides and determinants, and runs it. The mail then raises any alarm. */
cs_status cs_batch_fuse(const cs_batch *batch, const cs_dense_job *job, cs_small_args *args, cs_error *err);

/* condition.c. Starts the conditioning check on `queue`, which may run beside the solve. */
cs_status cs_batch_start_check(const cs_batch *batch, cs_queue *queue, cs_error *err);
/* Sends the summary to the host. */
cs_status cs_batch_post(const cs_batch *batch, cs_error *err);
/* Once the summary has arrived: looks closer if it raises doubt, and lists the items in trouble. */
cs_status cs_batch_judge(const cs_batch *batch, cs_condition_check check, cs_findings *findings,
                         cs_error *err);

#endif
