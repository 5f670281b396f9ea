/* Solving with any factorization: corrections for as long as the judge asks, and its verdict. */
#ifndef CS_SPARSE_REFINE_H
#define CS_SPARSE_REFINE_H

#include "sparse/factors.h"

typedef enum {
    CS_LEAST_SQUARES, /* minimizes ‖b - M x‖ */
    CS_SHORTEST,      /* the shortest x with Mᴴx = b */
    CS_GRAM,          /* -(MᴴM)⁻¹b over the live columns, which is not judged */
} cs_solve_mode;

/* By item, and then by column of b. */
typedef struct {
    double backward_error, error; /* as in cs_case */
    double residual_norm;         /* of the equations that b has, for the x that the caller gets */
    double step;                  /* as in cs_case */
} cs_verdict;

typedef struct {
    const cs_factors *factors;
    cs_solve_mode mode;
    cs_view b, x; /* the caller's. They may be short: b goes on with zeros, and the rest of x is dropped */
    bool scaled;  /* they are in the scaled variables */
    bool rounded; /* as in cs_trial */
    bool wants_norms;
    bool plain;           /* x is neither corrected nor judged, and so is linear in b however singular M is */
    cs_verdict *verdicts; /* on the host */
    bool cleared;         /* becomes whether the judge has cleared them all */
} cs_solve_job;

/* A cs_work, for a cs_solve_job. */
cs_status cs_solve(cs_context *context, void *job, cs_error *err);

/* The scratch memory of a solve with one vector for each item. */
int64_t cs_solve_bytes(const cs_factors *factors);

#endif
