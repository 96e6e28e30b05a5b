//! The orientation of a NIfTI volume in the scanner's space.
//!
//! The `nifti` crate computes this only with its `nalgebra_affine` feature, which is a large
//! dependency for one rotation.

use nifti::NiftiHeader;

/// Two axes point the same way if the cosine of their angle is above this: about 8 degrees.
const MIN_COSINE: f32 = 0.99;

/// A vector in the scanner's space.
type Vector = [f32; 3];

/// The direction of each of a volume's three axes.
#[derive(Clone, Copy)]
pub struct Orientation {
    unit_vectors: [Vector; 3],
}

impl Orientation {
    /// The orientation in a header's affine transform (its "sform"), or else in its quaternion (its
    /// "qform"). It is `None` if the header has neither, or if an axis has no direction.
    pub fn of(header: &NiftiHeader) -> Option<Self> {
        let axes = if header.sform_code > 0 {
            affine_axes(header)
        } else if header.qform_code > 0 {
            quaternion_axes(header)
        } else {
            return None;
        };
        let unit_vectors = axes.map(normalised);
        let is_finite = unit_vectors.as_flattened().iter().all(|component| component.is_finite());
        if is_finite { Some(Self { unit_vectors }) } else { None }
    }

    /// Whether each axis points the same way in both.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let mut pairs = self.unit_vectors.iter().zip(&other.unit_vectors);
        pairs.all(|(own, others)| dot(own, others) > MIN_COSINE)
    }
}

/// The first three columns of the affine transform.
fn affine_axes(header: &NiftiHeader) -> [Vector; 3] {
    [0, 1, 2].map(|column| [header.srow_x[column], header.srow_y[column], header.srow_z[column]])
}

/// The columns of the quaternion's rotation matrix, as the NIfTI-1 standard gives it, but halved.
fn quaternion_axes(header: &NiftiHeader) -> [Vector; 3] {
    // The quaternion has length 1, so the header leaves out its real part.
    let b = header.quatern_b;
    let c = header.quatern_c;
    let d = header.quatern_d;
    let a = (1.0 - b * b - c * c - d * d).max(0.0).sqrt();
    let first = [0.5 - c * c - d * d, b * c + a * d, b * d - a * c];
    let second = [b * c - a * d, 0.5 - b * b - d * d, c * d + a * b];
    let third = [b * d + a * c, c * d - a * b, 0.5 - b * b - c * c];
    // A negative `pixdim[0]` mirrors the third axis.
    let handedness = header.pixdim[0].signum();
    [first, second, third.map(|component| handedness * component)]
}

fn normalised([x, y, z]: Vector) -> Vector {
    let length = x.hypot(y).hypot(z);
    [x / length, y / length, z / length]
}

fn dot(a: &Vector, b: &Vector) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}
