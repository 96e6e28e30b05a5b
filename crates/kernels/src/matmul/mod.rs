//! Matrix products, C = A · B.
//!
//! The work is cut three times, once for each level of the memory hierarchy:
//!
//! 1. Here, the result is cut into rectangles, which the threads take as tasks.
//! 2. A task (`task.rs`) packs one block of B at a time (`pack.rs`), to stay in the L2 cache.
//! 3. Six rows of A, held in the L1 cache, pass across that block in register tiles (`tile.rs`).

mod matrix;
mod pack;
mod task;
#[cfg(test)]
mod tests;
mod tile;

use rayon::prelude::*;

pub use self::matrix::{Matrix, MatrixMut};
use self::task::Task;
use self::tile::{NARROW_VECTORS, TILE_ROWS, WIDE_LANES, WIDE_VECTORS};
use crate::Arithmetic;
use crate::simd::{Vectors, Write};

/// A block of B has at most so many rows of words, each of so many vectors. That is half of the
/// L2 cache that usually comes with such vectors.
const BLOCK_STEPS: usize = 256;
const BLOCK_VECTORS: usize = 32;
/// Multiply-adds below which a task is not worth handing to another thread.
const MIN_TASK_WORK: usize = 1 << 17;

/// Called with a row, a column, and the finished elements from there on, while they are in cache.
type Finish<'a> = &'a (dyn Fn(usize, usize, &mut [f32]) + Sync);

/// The product A · B, yet to be computed.
///
/// ```
/// use trainmark_kernels::{Matrix, MatrixMut, Product};
///
/// let a = Matrix::new(&[1.0, 2.0, 3.0, 4.0], 2);
/// let mut c = [0.0; 4];
/// Product::new(a, a.transposed()).store(MatrixMut::new(&mut c, 2));
/// assert_eq!(c, [5.0, 11.0, 11.0, 25.0]);
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Product<'a> {
    a: Matrix<'a>,
    b: Matrix<'a>,
    arithmetic: Arithmetic,
    finish: Option<Finish<'a>>,
    is_threaded: bool,
}

impl<'a> Product<'a> {
    /// A product in f32, on all threads of the current pool.
    pub fn new(a: Matrix<'a>, b: Matrix<'a>) -> Self {
        assert_eq!(a.columns, b.rows, "inner dimensions");
        Self { a, b, arithmetic: Arithmetic::F32, finish: None, is_threaded: true }
    }

    /// Rounds both operands to this type as they are packed.
    pub fn using(self, arithmetic: Arithmetic) -> Self {
        Self { arithmetic, ..self }
    }

    /// Uses no other thread, which suits a caller that is one of many parallel tasks already.
    pub fn on_this_thread(self) -> Self {
        Self { is_threaded: false, ..self }
    }

    /// Fuses a pass over the result, such as bias and activation.
    pub fn then(self, finish: Finish<'a>) -> Self {
        Self { finish: Some(finish), ..self }
    }

    /// Computes the product, and overwrites `result` with it.
    pub fn store(self, result: MatrixMut) {
        assert!(self.a.columns > 0, "an empty product would leave the result stale");
        self.compute(result, Write::Store);
    }

    /// Computes the product, and adds it to `result`.
    pub fn add_to(self, result: MatrixMut) {
        self.compute(result, Write::Add);
    }

    fn compute(self, result: MatrixMut, write: Write) {
        let rows = self.a.rows;
        let columns = self.b.columns;
        assert_eq!((result.rows, result.columns), (rows, columns), "the result's shape");
        let work = rows * self.a.columns * columns;
        if work == 0 {
            return;
        }
        let most_threads = if self.is_threaded { rayon::current_num_threads() } else { 1 };
        let threads = (work / MIN_TASK_WORK).clamp(1, most_threads);
        let vectors = self.arithmetic.vectors(Vectors::for_columns(columns));
        let plan = Plan::new(rows, columns, vectors.lanes(), threads);

        let mut packed_a = None;
        if !self.a.is_row_major() && !self.reads_a_in_place() {
            packed_a = Some(pack::all_tiles(self.a, self.arithmetic, threads > 1));
        }
        let result = result.share();
        let across = columns.div_ceil(plan.task_columns);
        let run_task = |index: usize| {
            let first_row = index / across * plan.task_rows;
            let first_column = index % across * plan.task_columns;
            let task = Task {
                product: self,
                packed_a: packed_a.as_deref(),
                result,
                rows: first_row..rows.min(first_row + plan.task_rows),
                columns: first_column..columns.min(first_column + plan.task_columns),
                write,
                tile_vectors: plan.tile_vectors,
            };
            self.arithmetic.dispatch(vectors, task);
        };
        let tasks = 0..rows.div_ceil(plan.task_rows) * across;
        if threads == 1 {
            tasks.for_each(run_task);
        } else {
            tasks.into_par_iter().for_each(run_task);
        }
    }

    /// Whether the tiles can read A where it lies. Operands in bf16 must first be made into words.
    #[inline(always)]
    fn reads_a_in_place(&self) -> bool {
        self.arithmetic == Arithmetic::F32 && self.a.is_compact()
    }
}

/// How a result is cut into tasks and tiles.
struct Plan {
    task_rows: usize,
    task_columns: usize,
    tile_vectors: usize,
}

impl Plan {
    fn new(rows: usize, columns: usize, lanes: usize, threads: usize) -> Self {
        let tile_vectors = tile_vectors(columns, lanes);

        // Tasks above one another pack the same blocks of B, so the columns are cut first.
        let mut across = columns.div_ceil(BLOCK_VECTORS * lanes.max(8));
        if rows < columns {
            across = across.next_multiple_of(threads);
        }
        let task_columns = columns.div_ceil(across).next_multiple_of(tile_vectors * lanes);
        let across = columns.div_ceil(task_columns);

        // The rows are cut until the threads get equally many tasks, or so many that it evens out.
        let is_balanced = |tasks: usize| tasks.is_multiple_of(threads) || tasks >= 4 * threads;
        let down = (1..threads).find(|down| is_balanced(down * across)).unwrap_or(threads);
        let task_rows = rows.div_ceil(down).next_multiple_of(TILE_ROWS);
        Self { task_rows, task_columns, tile_vectors }
    }
}

/// The width of a tile. Wide tiles are taken unless they add over a tenth in padding.
fn tile_vectors(columns: usize, lanes: usize) -> usize {
    let padded_to_wide = columns.next_multiple_of(WIDE_VECTORS * lanes);
    let padded_to_narrow = columns.next_multiple_of(NARROW_VECTORS * lanes);
    if lanes == WIDE_LANES && 10 * padded_to_wide <= 11 * padded_to_narrow {
        WIDE_VECTORS
    } else {
        NARROW_VECTORS
    }
}
