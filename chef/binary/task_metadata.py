"""TFLITE_METADATA: what a model's author says of its inputs, outputs and label files."""

from chef.binary.flat_reader import FlatReader, Table
from chef.binary.flat_writer import FlatWriter
from chef.errors import ChefError
from chef.model import Model
from chef.model.tables.table import store, stored
from chef.schema.layout import Schema

NAME = "TFLITE_METADATA"
_IDENTIFIER = b"M001"

_SCHEMA = Schema.outlined(
    {
        "Model": "name:string description:string version:string graphs:[Graph] author:string "
        "license:string files:[File] min_parser_version:string",
        "Graph": "name:string description:string inputs:[Tensor] outputs:[Tensor] files:[File] "
        "input_steps:[Step] output_steps:[Step] input_groups:[Group] output_groups:[Group] "
        "custom:[Custom]",
        "Tensor": "name:string description:string dimension_names:[string] content:Content "
        "steps:[Step] stats:Stats files:[File]",
        "File": "name:string description:string type:FileType locale:string version:string",
        "Group": "name:string tensor_names:[string]",
        "Custom": "name:string data:[uint8]",
        "Stats": "max:[float32] min:[float32]",
        "Content": "properties:Properties range:Range",
        "Range": "min:int32 max:int32",
        "feature": "",
        "image": "color_space:ColorSpace default_size:Size",
        "Size": "width:uint32 height:uint32",
        "boxes": "index:[uint32] type:BoxType coordinate_type:CoordinateType",
        "audio": "sample_rate:uint32 channels:uint32",
        "Step": "options:StepOptions",
        "normalization": "mean:[float32] std:[float32]",
        "calibration": "transformation:Transformation default_score:float32",
        "threshold": "score:float32",
        "bert_tokenizer": "vocabulary:[File]",
        "sentencepiece_tokenizer": "model:[File] vocabulary:[File]",
        "regex_tokenizer": "delimiter:string vocabulary:[File]",
    },
    {
        "FileType": "unknown descriptions axis_labels value_labels score_calibration vocabulary "
        "scann_index",
        "ColorSpace": "unknown RGB grayscale",
        "BoxType": "unknown boundaries upper_left center",
        "CoordinateType": "ratio pixel",
        "Transformation": "identity log inverse_logistic",
    },
    {
        "Properties": "feature image boxes audio",
        "StepOptions": "normalization calibration threshold bert_tokenizer "
        "sentencepiece_tokenizer regex_tokenizer",
    },
)


def read(model: Model, drop_unknown: bool = False) -> Table | None:
    """None if the model has no such entry; ChefError if the entry cannot be read."""
    raw = stored(model, NAME)
    if raw is None:
        return None
    if raw[4:8] != _IDENTIFIER:
        raise ChefError(f"it does not have the identifier {_IDENTIFIER.decode()}")
    described: Table = FlatReader(memoryview(raw), _SCHEMA, drop_unknown).root("Model")
    return described


def write(model: Model, described: Table) -> None:
    writer = FlatWriter(_SCHEMA)
    raw = b"".join(writer.finish(writer.table("Model", described), _IDENTIFIER))
    store(model, NAME, raw + bytes(-len(raw) % 4))
