"""The names under which a network's weights are saved. They are a stored format, and never change.

Each of our modules writes them down in `stored_parts`, so its attributes may be renamed freely.
"""

from torch import Tensor, nn

Parts = dict[str, nn.Module | Tensor]


class StoredModule(nn.Module):
    def stored_parts(self) -> Parts:
        """Each layer or tensor of weights that it holds, under its stored name."""
        raise NotImplementedError

    def stored_weights(self) -> dict[str, Tensor]:
        """All of its weights, under names such as "long.encoder.weight_ih_l0". They share the module's memory."""
        weights = {}
        for name, part in self.stored_parts().items():
            if isinstance(part, Tensor):
                weights[name] = part
            else:
                inner = part.stored_weights() if isinstance(part, StoredModule) else dict(part.named_parameters())
                weights |= {f"{name}.{inner_name}": tensor for inner_name, tensor in inner.items()}
        if {id(tensor) for tensor in weights.values()} != {id(tensor) for tensor in self.parameters()}:
            raise TypeError(f"{type(self).__name__} has weights that its `stored_parts` does not name.")
        return weights
