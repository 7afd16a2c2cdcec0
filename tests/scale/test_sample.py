"""The series that a large job trains on."""

import numpy as np

from forestock.scale.sample import draw_sample


def test_the_sample_is_the_same_for_codes_of_32_bits():
    product, location = np.divmod(np.arange(20_000), 20)
    cells = np.full(len(product), 700)

    def drawn(kind):
        return draw_sample(np.arange(len(cells)), cells, product.astype(kind), location.astype(kind), 2_500_000, [])

    assert drawn(np.int32).tolist() == drawn(np.int64).tolist()
