"""The answers of `on-device.toml`."""

import torch.nn.functional as F

ANSWERS = [
    lambda x, w: F.conv2d(x, w, padding=1, groups=2).relu(),
    lambda x, w: F.conv_transpose2d(F.max_pool2d(x, 2), w, stride=2, padding=1, output_padding=1, groups=2),
    lambda x, w: F.scaled_dot_product_attention(x, x.flip(0), x.mT, is_causal=True),
    lambda x, w: F.group_norm(F.linear(x, x[0, 0], x[1, 1, -1]), 4),
    lambda x, w: x.cumsum(2) + (x + 0.5).cumprod(-1),
]
