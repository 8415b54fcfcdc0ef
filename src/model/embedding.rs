//! A direction in a model's vector space.

/// A finite vector of length one, so that a dot product is a cosine.
#[derive(Clone, Debug, PartialEq)]
pub struct Embedding(Box<[f32]>);

impl Embedding {
    /// Scales `values` to length one. `None` if they have no direction: empty, all zero or not finite.
    pub fn new(values: Vec<f32>) -> Option<Self> {
        let length = values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
        length.is_normal().then(|| Self(values.into_iter().map(|value| (f64::from(value) / length) as f32).collect()))
    }

    pub fn values(&self) -> &[f32] {
        &self.0
    }

    /// Meaningful only between embeddings of one model.
    pub fn cosine(&self, other: &Self) -> f32 {
        self.0.iter().zip(&other.0).map(|(a, b)| a * b).sum()
    }
}
