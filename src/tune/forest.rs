//! Predicts a score from features, with extremely randomised trees (Geurts, Ernst and Wehenkel, 2006).
//! Trees suit kernels' times, which jump where a tile stops fitting and depend on several axes at once.

use fastrand::Rng;

const TREES: usize = 24;
/// Each split is the best of this many random ones.
const TRIES: usize = 8;

pub struct Example<'a> {
    pub features: &'a [f32],
    pub score: f32,
}

enum TreeNode {
    Leaf(f32),
    /// The subtree for a feature that is at most the threshold follows this node, and the other starts at `above`.
    Split {
        feature: usize,
        threshold: f32,
        above: usize,
    },
}

pub struct Forest {
    nodes: Vec<TreeNode>,
    roots: Vec<usize>,
}

impl Forest {
    /// There must be an example.
    pub fn fit(examples: &mut [Example], random: &mut Rng) -> Self {
        let mut forest = Self { nodes: Vec::new(), roots: Vec::new() };
        for _ in 0..TREES {
            forest.roots.push(forest.nodes.len());
            forest.grow(examples, random);
        }
        forest
    }

    fn grow(&mut self, examples: &mut [Example], random: &mut Rng) {
        let at = self.nodes.len();
        let total: f32 = examples.iter().map(|example| example.score).sum();
        self.nodes.push(TreeNode::Leaf(total / examples.len() as f32));
        if examples.iter().all(|example| example.score == examples[0].score) {
            return;
        }
        // A feature may be the same throughout, so more are drawn than are needed.
        let splits = (0..4 * TRIES).filter_map(|_| random_split(examples, total, random)).take(TRIES);
        let Some(Split { feature, threshold, .. }) = splits.max_by(|a, b| a.gain.total_cmp(&b.gain)) else { return };
        let mut count = 0;
        for place in 0..examples.len() {
            if examples[place].features[feature] <= threshold {
                examples.swap(count, place);
                count += 1;
            }
        }
        let (below, above) = examples.split_at_mut(count);
        self.grow(below, random);
        self.nodes[at] = TreeNode::Split { feature, threshold, above: self.nodes.len() };
        self.grow(above, random);
    }

    /// Returns the mean of what the trees predict, and its standard deviation.
    pub fn predict(&self, features: &[f32]) -> (f32, f32) {
        let each: Vec<_> = self.predictions(features).collect();
        let mean = each.iter().sum::<f32>() / TREES as f32;
        (mean, (each.iter().map(|score| (score - mean).powi(2)).sum::<f32>() / TREES as f32).sqrt())
    }

    fn predictions(&self, features: &[f32]) -> impl Iterator<Item = f32> {
        self.roots.iter().map(|&root| {
            let mut at = root;
            loop {
                match self.nodes[at] {
                    TreeNode::Leaf(score) => return score,
                    TreeNode::Split { feature, threshold, above } => {
                        at = if features[feature] <= threshold { at + 1 } else { above };
                    }
                }
            }
        })
    }
}

struct Split {
    feature: usize,
    threshold: f32,
    /// The sum of squared errors falls by this, plus a constant.
    gain: f32,
}

/// `total` is the sum of the scores. There is no split where the feature that is drawn does not vary.
fn random_split(examples: &[Example], total: f32, random: &mut Rng) -> Option<Split> {
    let feature = random.choice(0..examples[0].features.len())?;
    let values = || examples.iter().map(|example| example.features[feature]);
    let (least, most) = (values().fold(f32::INFINITY, f32::min), values().fold(f32::NEG_INFINITY, f32::max));
    let threshold = least + random.f32() * (most - least);
    if threshold >= most {
        return None;
    }
    let (mut count, mut sum) = (0.0, 0.0);
    for example in examples.iter().filter(|example| example.features[feature] <= threshold) {
        count += 1.0;
        sum += example.score;
    }
    let gain = sum * sum / count + (total - sum).powi(2) / (examples.len() as f32 - count);
    Some(Split { feature, threshold, gain })
}
