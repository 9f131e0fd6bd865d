"""What happens to files behind Padtone's back."""

from safetensors.torch import load, save


def scale_in_place(file, factor):
    """Overwrites the same file, as `cp` does. The inverse power of two restores every byte."""
    content = bytearray(file.read_bytes())
    tensors = {name: tensor * factor if tensor.ndim > 1 else tensor for name, tensor in load(bytes(content)).items()}
    scaled = save(tensors)
    data = len(scaled) - 8 - int.from_bytes(scaled[:8], "little")
    with file.open("r+b") as stream:
        stream.seek(len(content) - data)
        stream.write(scaled[-data:])


def _flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[-30] ^= 1
    file.write_bytes(content)


DAMAGES = {
    "deleted": lambda file: file.unlink(),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:100]),
    "one bit": _flip_a_bit,
}
