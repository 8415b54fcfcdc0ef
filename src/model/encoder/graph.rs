//! Emits the ONNX graph of a BERT-style encoder.
//!
//! The graph takes one unpadded text, already looked up in the embedding tables, so it has no batch, mask or table.

use rten_onnx::onnx::{
    AttributeProto, AttributeType, DataLocation, DataType, Dimension, GraphProto, ModelProto, NodeProto,
    OperatorSetIdProto, StringStringEntryProto, TensorProto, TensorShapeProto, TypeProto, TypeProtoTensor,
    ValueInfoProto,
};

use super::architecture::Architecture;
use super::weights::{FLOAT_BYTES, Weights};
use super::{Purpose, floats};
use crate::model::files::LoadError;

/// The first operator set with `Gelu`, and the file format that came with it.
const OPSET: i64 = 20;
const IR_VERSION: i64 = 9;
const INPUT: &str = "embeddings";
/// Seven bits, since processors without VNNI would overflow on eight.
const LARGEST_QUANTIZED: f32 = 63.0;

/// A model from `[tokens, width]` summed embeddings to `[tokens, width]` hidden states.
pub struct OnnxGraph {
    pub model: ModelProto,
    /// The model's external data, which it knows as [`Self::WEIGHTS_FILE`].
    pub weights: Vec<u8>,
}

impl OnnxGraph {
    pub const WEIGHTS_FILE: &str = "weights.data";

    pub(super) fn emit(architecture: &Architecture, source: &Weights, purpose: Purpose) -> Result<Self, LoadError> {
        let mut builder = Builder { architecture, source, purpose, graph: GraphProto::default(), weights: Vec::new() };
        let mut hidden = builder.normalize(INPUT, "embeddings.LayerNorm")?;
        for layer in 0..architecture.layers {
            let wanted = match purpose {
                Purpose::Classifying if layer + 1 == architecture.layers => builder.first_row(&hidden),
                _ => hidden.clone(),
            };
            hidden = builder.layer(&hidden, &wanted, &format!("encoder.layer.{layer}"))?;
        }
        let Builder { mut graph, weights, .. } = builder;
        graph.input.push(rows(INPUT, "tokens", architecture.width));
        graph.output.push(rows(&hidden, "states", architecture.width));
        let model = ModelProto {
            ir_version: Some(IR_VERSION),
            opset_import: vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(OPSET) }],
            graph: Some(graph),
            ..ModelProto::default()
        };
        Ok(Self { model, weights })
    }
}

/// Each method adds nodes, and returns the name of the value that they produce.
struct Builder<'a> {
    architecture: &'a Architecture,
    source: &'a Weights,
    purpose: Purpose,
    graph: GraphProto,
    weights: Vec<u8>,
}

impl Builder<'_> {
    /// Gives new states for `wanted`, which is some or all of the rows of `input`.
    fn layer(&mut self, input: &str, wanted: &str, name: &str) -> Result<String, LoadError> {
        let Architecture { width, inner_width, .. } = *self.architecture;
        let context = self.attention(input, wanted, &format!("{name}.attention.self"))?;
        let attended = self.residual(&context, width, wanted, &format!("{name}.attention.output"))?;
        let widened = self.linear(&attended, width, inner_width, &format!("{name}.intermediate.dense"))?;
        let activated = self.node("Gelu", &[&widened], None);
        self.residual(&activated, inner_width, &attended, &format!("{name}.output"))
    }

    fn attention(&mut self, input: &str, wanted: &str, name: &str) -> Result<String, LoadError> {
        let Architecture { width, heads, .. } = *self.architecture;
        let head_width = width / heads;
        let mut by_head = |input: &str, part: &str, axes: [i64; 3]| {
            let projected = self.linear(input, width, width, &format!("{name}.{part}"))?;
            let split = self.reshape(&projected, &[-1, heads as i64, head_width as i64]);
            Ok(self.transpose(&split, axes))
        };
        let (query, key, value) = (
            by_head(wanted, "query", [1, 0, 2])?,
            by_head(input, "key", [1, 2, 0])?,
            by_head(input, "value", [1, 0, 2])?,
        );

        let scale = vec![(head_width as f32).sqrt().recip()];
        let scale = self.constant(DataType::FLOAT, &[], TensorProto { float_data: scale, ..TensorProto::default() });
        let scores = self.node("MatMul", &[&query, &key], None);
        let scaled = self.node("Mul", &[&scores, &scale], None);
        let shares = self.node("Softmax", &[&scaled], None);
        let context = self.node("MatMul", &[&shares, &value], None);
        let by_token = self.transpose(&context, [1, 0, 2]);
        Ok(self.reshape(&by_token, &[-1, width as i64]))
    }

    /// Projects `input` to the model's width, adds `skipped` and normalises the sum.
    fn residual(&mut self, input: &str, inputs: usize, skipped: &str, name: &str) -> Result<String, LoadError> {
        let projected = self.linear(input, inputs, self.architecture.width, &format!("{name}.dense"))?;
        let sum = self.node("Add", &[&projected, skipped], None);
        self.normalize(&sum, &format!("{name}.LayerNorm"))
    }

    fn linear(&mut self, input: &str, inputs: usize, outputs: usize, name: &str) -> Result<String, LoadError> {
        // PyTorch stores a row for each output, and `MatMul` wants a column.
        let stored = self.read(&format!("{name}.weight"), outputs, inputs)?;
        let product = match self.purpose {
            Purpose::Embedding => {
                let columns = transposed(stored.as_chunks::<FLOAT_BYTES>().0, outputs, inputs);
                let weight = self.external(DataType::FLOAT, &[inputs, outputs], columns.as_flattened());
                self.node("MatMul", &[input, &weight], None)
            }
            Purpose::Classifying => self.integer_product(input, &floats(&stored).collect::<Vec<_>>(), inputs, outputs),
        };
        let bias = self.vector(&format!("{name}.bias"), outputs)?;
        Ok(self.node("Add", &[&product, &bias], None))
    }

    /// Each output's weights have a scale of their own, and the input gets one when the graph runs.
    fn integer_product(&mut self, input: &str, stored: &[f32], inputs: usize, outputs: usize) -> String {
        let largest = |row: &[f32]| row.iter().fold(f32::EPSILON, |largest, weight| weight.abs().max(largest));
        let scales: Vec<f32> = stored.chunks(inputs).map(|row| largest(row) / LARGEST_QUANTIZED).collect();
        let rounded = stored.iter().enumerate().map(|(at, weight)| (weight / scales[at / inputs]).round() as i8 as u8);
        let columns = transposed(&rounded.collect::<Vec<_>>(), outputs, inputs);
        let weight = self.external(DataType::INT8, &[inputs, outputs], &columns);
        let weight_zero =
            self.constant(DataType::INT8, &[], TensorProto { int32_data: vec![0], ..TensorProto::default() });
        let scales =
            self.constant(DataType::FLOAT, &[outputs], TensorProto { float_data: scales, ..TensorProto::default() });

        let bytes = self.node("DynamicQuantizeLinear", &[input], None);
        let [scale, zero] = ["scale", "zero"].map(|part| format!("{bytes}.{part}"));
        self.graph.node.last_mut().into_iter().for_each(|node| node.output.extend([scale.clone(), zero.clone()]));
        let scales = self.node("Mul", &[&scale, &scales], None);
        let product = self.node("MatMulInteger", &[&bytes, &weight, &zero, &weight_zero], None);
        let to = AttributeProto { i: Some(DataType::FLOAT.0.into()), ..attribute("to", AttributeType::INT) };
        let product = self.node("Cast", &[&product], Some(to));
        self.node("Mul", &[&product, &scales], None)
    }

    fn first_row(&mut self, input: &str) -> String {
        let first = self.constant(DataType::INT64, &[1], TensorProto { int64_data: vec![0], ..TensorProto::default() });
        self.node("Gather", &[input, &first], None)
    }

    fn normalize(&mut self, input: &str, name: &str) -> Result<String, LoadError> {
        let scale = self.vector(&format!("{name}.weight"), self.architecture.width)?;
        let bias = self.vector(&format!("{name}.bias"), self.architecture.width)?;
        let epsilon =
            AttributeProto { f: Some(self.architecture.norm_epsilon), ..attribute("epsilon", AttributeType::FLOAT) };
        Ok(self.node("LayerNormalization", &[input, &scale, &bias], Some(epsilon)))
    }

    fn reshape(&mut self, input: &str, shape: &[i64]) -> String {
        let data = TensorProto { int64_data: shape.to_vec(), ..TensorProto::default() };
        let shape = self.constant(DataType::INT64, &[shape.len()], data);
        self.node("Reshape", &[input, &shape], None)
    }

    fn transpose(&mut self, input: &str, axes: [i64; 3]) -> String {
        let axes = AttributeProto { ints: axes.to_vec(), ..attribute("perm", AttributeType::INTS) };
        self.node("Transpose", &[input], Some(axes))
    }

    fn node(&mut self, operator: &str, inputs: &[&str], attribute: Option<AttributeProto>) -> String {
        let output = format!("{operator}.{}", self.graph.node.len());
        self.graph.node.push(NodeProto {
            op_type: Some(operator.to_owned()),
            input: inputs.iter().map(|&input| input.to_owned()).collect(),
            output: vec![output.clone()],
            attribute: attribute.into_iter().collect(),
            ..NodeProto::default()
        });
        output
    }

    fn vector(&mut self, name: &str, length: usize) -> Result<String, LoadError> {
        let bytes = self.read(name, 1, length)?;
        Ok(self.external(DataType::FLOAT, &[length], &bytes))
    }

    fn read(&self, name: &str, rows: usize, columns: usize) -> Result<Vec<u8>, LoadError> {
        self.source.read_rows(self.source.find(name, |found| found == rows, columns)?, 0, rows)
    }

    fn external(&mut self, data_type: DataType, shape: &[usize], bytes: &[u8]) -> String {
        let place = [
            ("location", OnnxGraph::WEIGHTS_FILE.to_owned()),
            ("offset", self.weights.len().to_string()),
            ("length", bytes.len().to_string()),
        ];
        self.weights.extend_from_slice(bytes);
        let external_data =
            place.map(|(key, value)| StringStringEntryProto { key: Some(key.to_owned()), value: Some(value) }).into();
        let data = TensorProto { external_data, data_location: Some(DataLocation::EXTERNAL), ..TensorProto::default() };
        self.constant(data_type, shape, data)
    }

    fn constant(&mut self, data_type: DataType, shape: &[usize], data: TensorProto) -> String {
        let name = format!("constant.{}", self.graph.initializer.len());
        let dims = shape.iter().map(|&size| size as i64).collect();
        self.graph.initializer.push(TensorProto { name: Some(name.clone()), data_type: Some(data_type), dims, ..data });
        name
    }
}

/// A plain loop, since in a debug build iterators would add seconds to each test that loads a model.
fn transposed<T: Copy>(values: &[T], rows: usize, columns: usize) -> Vec<T> {
    let mut turned = values.to_vec();
    let (out, mut at) = (turned.as_mut_slice(), 0);
    while at < rows * columns {
        out[at] = values[at % rows * columns + at / rows];
        at += 1;
    }
    turned
}

fn attribute(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: Some(name.to_owned()), r#type: Some(kind), ..AttributeProto::default() }
}

fn rows(name: &str, count: &str, width: usize) -> ValueInfoProto {
    let dim = vec![
        Dimension { dim_param: Some(count.to_owned()), dim_value: None },
        Dimension { dim_param: None, dim_value: Some(width as i64) },
    ];
    let tensor = TypeProtoTensor { elem_type: Some(DataType::FLOAT), shape: Some(TensorShapeProto { dim }) };
    ValueInfoProto {
        name: Some(name.to_owned()),
        r#type: Some(TypeProto { tensor_type: Some(tensor), sequence: None }),
    }
}
