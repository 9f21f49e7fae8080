#include "vector.h"

const kernels VARIANT(kernels) = {
    .lanes = LANES,
    .product = &VARIANT(product),
    .product_bf16 = &VARIANT(product_bf16),
    .dense = &VARIANT(dense),
    .packing = &VARIANT(packing),
    .elementwise = &VARIANT(elementwise),
    .channel = &VARIANT(channel),
    .pointwise = &VARIANT(pointwise),
    .layer_norm = &VARIANT(layer_norm),
    .depthwise = &VARIANT(depthwise),
    .pooling = &VARIANT(pooling),
    .attention = &VARIANT(attention),
    .loss = &VARIANT(loss),
    .lstm = &VARIANT(lstm),
    .arithmetic = &VARIANT(arithmetic),
    .forms = {[FORM_TAPS] = &VARIANT(taps),
              [FORM_PIXELS] = &VARIANT(pixels),
              [FORM_PATCHES] = &VARIANT(patches),
              [FORM_WINOGRAD_2] = &VARIANT(winograd_2),
              [FORM_WINOGRAD_4] = &VARIANT(winograd_4)},
};
