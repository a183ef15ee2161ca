"""The first four stages of MobileNetV4-Conv-Small, on which the detector and the vehicle classifier are built."""

from typing import Self

from safetensors.torch import load_file
from torch import Tensor, nn

from recognition.training.layers import ConvBlock, DepthwiseConv

BACKBONE_REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"


class _Bottleneck(nn.Module):
    """The attribute names are the keys of the ImageNet checkpoint. A kernel of 0 leaves that layer out."""

    def __init__(self, inputs: int, hidden: int, outputs: int, start: int, middle: int, stride: int = 1) -> None:
        super().__init__()
        self.dw_start = ConvBlock(inputs, inputs, start, depthwise=True, linear=True) if start else nn.Identity()
        self.pw_exp = ConvBlock(inputs, hidden, 1)
        self.dw_mid = ConvBlock(hidden, hidden, middle, stride, depthwise=True) if middle else nn.Identity()
        self.pw_proj = ConvBlock(hidden, outputs, 1, linear=True)
        self.residual = stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(x))))
        return x + y if self.residual else y


class Backbone(nn.Module):
    """A subclass may append the checkpoint's later stages to `blocks`."""

    keeps_statistics = False  # freezes batch norm, which one camera's photos would bias

    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvBlock(3, 32, 3, 2)
        self.blocks = nn.ModuleList([
            nn.Sequential(ConvBlock(32, 32, 3, 2), ConvBlock(32, 32, 1)),
            nn.Sequential(ConvBlock(32, 96, 3, 2), ConvBlock(96, 64, 1)),
            nn.Sequential(
                _Bottleneck(64, 192, 96, 5, 5, 2), *(_Bottleneck(96, 192, 96, 0, 3) for _ in range(4)),
                _Bottleneck(96, 384, 96, 3, 0),
            ),
            nn.Sequential(
                _Bottleneck(96, 576, 128, 3, 3, 2), _Bottleneck(128, 512, 128, 5, 5), _Bottleneck(128, 512, 128, 0, 5),
                _Bottleneck(128, 384, 128, 0, 5), _Bottleneck(128, 512, 128, 0, 3), _Bottleneck(128, 512, 128, 0, 3),
            ),
        ])  # fmt: skip
        # The pretrained first layers and wide depthwise filters are frozen, which halves the time of a step.
        wide = [m for m in self.modules() if isinstance(m, DepthwiseConv) and m.kernel_size[0] == 5]
        for module in (self.stem, self.blocks[0], *wide):
            module.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode and not self.keeps_statistics)
        self.stem.eval()
        self.blocks[0].eval()
        return self

    def load_imagenet_weights(self) -> None:
        from huggingface_hub import hf_hub_download

        weights = {}
        for key, tensor in load_file(hf_hub_download(BACKBONE_REPOSITORY, "model.safetensors")).items():
            key = "stem." + key if key.startswith(("conv_stem", "bn1")) else key
            weights[key.replace("conv_stem", "conv").replace("bn1", "bn")] = tensor
        state = self.state_dict()
        self.load_state_dict({key: weights[key] if key.startswith(("stem", "blocks")) else state[key] for key in state})

    def compute_fine_features(self, photos: Tensor) -> Tensor:
        """Returns the output of the second stage, at stride 8, for RGB `photos` (N, 3, H, W) from 0 to 255."""
        # ImageNet's mean and standard deviation, averaged over the three channels.
        features: Tensor = self.blocks[1](self.blocks[0](self.stem((photos - 114.5) / 57.6)))
        return features
