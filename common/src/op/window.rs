//! Convolution and pooling. Each row is one image, laid out by channel, height and width.

use crate::{Error, ErrorKind, Result, Shape, bail, ensure};

/// The most cells that all the windows of one image cover. The widest layers of common networks have 30 million.
const MAX_PATCH_CELLS: usize = 1 << 30;

/// What is computed from each position of a window. A filter is a row, laid out like an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConvOrPool {
    /// Takes images and filters.
    Convolve,
    /// Takes images and the result's gradient, and gives the filters' gradient, summed over the images.
    FilterGradient,
    /// Takes the result's gradient and filters, and gives the images' gradient.
    DataGradient,
    /// Takes images, and gives each window's maximum. Padding is ignored.
    MaxPool,
    /// Takes images, and gives each window's mean. Padding counts as zeros.
    MeanPool,
    /// Takes images and the result's gradient, which goes to each window's first largest cell.
    MaxPoolGradient,
    /// Takes images and the result's gradient.
    MeanPoolGradient,
}

/// How a window moves over an image. Pairs are height, then width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub channels: u32,
    pub image: [u32; 2],
    pub size: [u32; 2],
    pub stride: [u32; 2],
    pub padding: [u32; 2],
}

impl ConvOrPool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Convolve => "conv2d",
            Self::FilterGradient => "conv2d_backward_filter",
            Self::DataGradient => "conv2d_backward_data",
            Self::MaxPool => "max_pool",
            Self::MeanPool => "avg_pool",
            Self::MaxPoolGradient => "max_pool_backward",
            Self::MeanPoolGradient => "avg_pool_backward",
        }
    }

    pub fn pools(self) -> bool {
        !matches!(self, Self::Convolve | Self::FilterGradient | Self::DataGradient)
    }

    /// Whether the second input is filters, which every image needs whole.
    pub fn takes_filters(self) -> bool {
        matches!(self, Self::Convolve | Self::DataGradient)
    }

    pub(super) fn shape(self, window: Window, inputs: &[Shape]) -> Result<Shape> {
        window.check(self.pools())?;
        let name = self.name();
        let (&first, second) = match (self, inputs) {
            (Self::MaxPool | Self::MeanPool, [first]) => (first, *first),
            (_, [first, second]) if !matches!(self, Self::MaxPool | Self::MeanPool) => (first, *second),
            _ => bail!("`{name}` does not take {} inputs", inputs.len()),
        };
        let planes = match self {
            Self::Convolve | Self::DataGradient => second.rows,
            Self::FilterGradient => second.cols / window.positions(),
            _ => window.channels as usize,
        };
        let images = ("images", Shape::new(first.rows, window.image_cells()));
        let filters = ("filters", Shape::new(planes, window.filter_cells()));
        let outputs = ("gradient", Shape::new(first.rows, planes.saturating_mul(window.positions())));
        let (wanted, result) = match self {
            Self::Convolve => ([images, filters], outputs),
            Self::FilterGradient => ([images, outputs], filters),
            Self::DataGradient => ([outputs, filters], images),
            Self::MaxPool | Self::MeanPool => ([images, images], outputs),
            Self::MaxPoolGradient | Self::MeanPoolGradient => ([images, outputs], images),
        };
        for ((what, wanted), given) in wanted.into_iter().zip([first, second]) {
            ensure!(wanted == given, "with these shapes `{name}` needs its {what} as a {wanted} matrix, not {given}");
        }
        Ok(result.1)
    }
}

fn area(sides: [u32; 2]) -> usize {
    sides[0] as usize * sides[1] as usize
}

impl Window {
    pub fn image_cells(self) -> usize {
        area(self.image).saturating_mul(self.channels as usize)
    }

    pub fn filter_cells(self) -> usize {
        self.area().saturating_mul(self.channels as usize)
    }

    pub fn area(self) -> usize {
        area(self.size)
    }

    pub(crate) fn padded(self, axis: usize) -> usize {
        self.image[axis] as usize + 2 * self.padding[axis] as usize
    }

    /// How many positions the window takes down and across.
    pub(crate) fn steps(self) -> [usize; 2] {
        [0, 1].map(|axis| (self.padded(axis) - self.size[axis] as usize) / self.stride[axis] as usize + 1)
    }

    /// How many positions the window takes in an image. It must have passed the shape rule.
    pub fn positions(self) -> usize {
        self.steps()[0].saturating_mul(self.steps()[1])
    }

    fn check(self, pools: bool) -> Result<()> {
        let is_empty = self.image_cells() == 0 || self.area() == 0 || area(self.stride) == 0;
        ensure!(!is_empty, "channels, heights, widths and strides must be at least 1");
        let ([height, width], [down, across]) = (self.size, [0, 1].map(|axis| self.padded(axis)));
        ensure!(
            height as usize <= down && width as usize <= across,
            "a {height} x {width} window does not fit an image of {down} x {across}, padding included"
        );
        let reaches_image = self.padding[0] < height && self.padding[1] < width;
        ensure!(!pools || reaches_image, "the padding must be smaller than the pool, or a pool would be empty");
        if self.filter_cells().saturating_mul(self.positions()) > MAX_PATCH_CELLS
            || down.saturating_mul(across) > MAX_PATCH_CELLS
        {
            let message = format!("the windows are too large: in one image they may cover {MAX_PATCH_CELLS} cells");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(())
    }
}
