//! The ops of decision trees as protocol messages.

use std::sync::Arc;

use fedra_proto::trees::Step;
use fedra_proto::{self as proto, Plain};

use super::present;
use crate::Result;
use crate::op::{Histogram, Number, Trees};

pub fn encode(op: &Trees) -> proto::Trees {
    let step = match op {
        Trees::Bin => Step::Bin(Plain {}),
        Trees::Descend { steps } => Step::Descend(*steps),
        Trees::Histogram(histogram) => {
            let Histogram { bins, nodes, scales } = Histogram::clone(histogram);
            let [gradient_scale, curvature_scale] = scales.map(|scale| scale.0);
            Step::Histogram(proto::trees::Histogram { bins, nodes, gradient_scale, curvature_scale })
        }
    };
    proto::Trees { step: Some(step) }
}

pub fn decode(op: proto::Trees) -> Result<Trees> {
    Ok(match present(op.step, "step of the trees")? {
        Step::Bin(_) => Trees::Bin,
        Step::Descend(steps) => Trees::Descend { steps },
        Step::Histogram(proto::trees::Histogram { bins, nodes, gradient_scale, curvature_scale }) => {
            Trees::Histogram(Arc::new(Histogram { bins, nodes, scales: [gradient_scale, curvature_scale].map(Number) }))
        }
    })
}
