//! The module `mpi` still has the items that it was released with.

#![allow(deprecated)]

use trainmark_kernels::mpi::{World, launched_processes};

/// It only has to compile, since a test has no launcher.
#[expect(dead_code)]
fn released_calls() -> Result<(), String> {
    let mut world = World::join()?;
    let lengths = vec![1; world.count];
    world.sum(&mut [1.0]);
    let all: Vec<usize> = world.gather(&[world.index], &lengths)?;
    world.exchange(&all, &lengths, &lengths)?;
    world.leave();
    Ok(())
}

#[test]
fn a_process_without_a_launcher_is_alone() {
    assert_eq!(launched_processes(), 1);
}
