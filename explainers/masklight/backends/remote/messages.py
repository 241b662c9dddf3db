"""The fields of the protocol's gRPC messages that are used here.

They have a pool of their own: Triton's, KServe's and MLServer's packages each register the same names in the default.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field's number and type, which is in a list if the field is repeated.
MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "ModelName": {"name": (1, "string"), "version": (2, "string")},
    "Contents": {"int32": (2, ["int32"]), "int64": (3, ["int64"]), "fp32": (6, ["float"]), "fp64": (7, ["double"])},
    "Tensor": {"name": (1, "string"), "datatype": (2, "string"), "shape": (3, ["int64"]), "contents": (5, "Contents")},
    "ModelMetadataResponse": {"inputs": (4, ["Tensor"]), "outputs": (5, ["Tensor"])},
    "Config": {"max_batch_size": (4, "int32")},
    "ModelConfigResponse": {"config": (1, "Config")},
    "ModelInferRequest": {
        "name": (1, "string"),
        "version": (2, "string"),
        "inputs": (5, ["Tensor"]),
        "outputs": (6, ["Tensor"]),
        "raw_inputs": (7, ["bytes"]),
    },
    "ModelInferResponse": {"version": (2, "string"), "outputs": (5, ["Tensor"]), "raw_outputs": (6, ["bytes"])},
}


def _message_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="inference.proto", syntax="proto3")
    for message_name, fields in MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind, label = (declared, "LABEL_OPTIONAL") if isinstance(declared, str) else (declared[0], "LABEL_REPEATED")
            typed: Any = {"type_name": f".{kind}"} if kind in MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=name, number=number, label=label, **typed)
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


CLASSES = _message_classes()
