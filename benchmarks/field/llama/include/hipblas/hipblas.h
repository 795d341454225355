// The names of hipBLAS that ggml's host code mentions. No launch of the suite goes through it.
#pragma once

using hipblasHandle_t = void *;
enum hipblasDatatype_t { HIPBLAS_R_16F, HIPBLAS_R_16B, HIPBLAS_R_32F };
enum { HIPBLAS_GEMM_DEFAULT, HIPBLAS_OP_N, HIPBLAS_OP_T };
enum hipblasStatus_t {
  HIPBLAS_STATUS_SUCCESS, HIPBLAS_STATUS_NOT_INITIALIZED, HIPBLAS_STATUS_ALLOC_FAILED,
  HIPBLAS_STATUS_INVALID_VALUE, HIPBLAS_STATUS_ARCH_MISMATCH, HIPBLAS_STATUS_MAPPING_ERROR,
  HIPBLAS_STATUS_EXECUTION_FAILED, HIPBLAS_STATUS_INTERNAL_ERROR, HIPBLAS_STATUS_NOT_SUPPORTED,
};
extern "C" hipblasStatus_t hipblasCreate(...), hipblasDestroy(...), hipblasSetStream(...),
    hipblasSgemm(...), hipblasGemmEx(...), hipblasGemmBatchedEx(...),
    hipblasGemmStridedBatchedEx(...);
