use std::fs::{self, File};
use std::path::Path;

use trainmark_nn::Seed;

use super::npy::{self, Npy};
use super::patch::{augment, choose_region, foreground_boxes};
use super::{Dataset, Scan};
use crate::volume::Volume;

fn write(folder: &Path, name: &str, sides: [usize; 3], value: u8) {
    npy::write(&mut File::create(folder.join(name)).unwrap(), &Volume::from_fn(sides, |_| value))
        .unwrap();
}

#[test]
fn faults_of_a_folder_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, fault) = (folder.path(), || Dataset::open(folder.path(), 3).unwrap_err().cause);
    ["case_00000_x.npy", "case_00000_y.npy", "b_x.npy"]
        .into_iter()
        .for_each(|name| write(folder, name, [2, 3, 4], 1));
    assert!(fault().ends_with("lacks the case case_00001"));
    fs::write(folder.join("evaluation_cases.txt"), "\u{feff}00000\r\n\r\n").unwrap();
    assert!(fault().contains("b_y.npy: No such file"));
    write(folder, "b_y.npy", [2, 4, 3], 1);
    assert!(fault().contains("b_y.npy: it has the shape [2, 4, 3], but its image has [2, 3, 4]"));
    write(folder, "b_y.npy", [2, 3, 4], 3);
    assert!(fault().contains("b_y.npy: it holds the label 3"));
    assert_eq!(Dataset::open(folder, 4).unwrap().counts(), [1, 1]);
    File::options().write(true).open(folder.join("b_x.npy")).unwrap().set_len(130).unwrap();
    assert!(fault().contains("b_x.npy: it is cut short"));
}

#[test]
fn a_region_of_a_column_major_big_endian_file_reads_right() {
    let (file, header) = (
        tempfile::NamedTempFile::new().unwrap(),
        "{'descr': '>i2', 'fortran_order': True, 'shape': (1, 2, 3, 4), }\n",
    );
    let numbers = Vec::from_iter((0..24_i16).flat_map(|i| (-i).to_be_bytes()));
    fs::write(
        &file,
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &numbers].concat(),
    )
    .unwrap();
    let region = Npy::open(file.path()).unwrap().read([1..2, 0..2, 2..4], Ok).unwrap();
    assert_eq!(region, Volume { sides: [1, 2, 2], values: vec![-13.0, -19.0, -15.0, -21.0] });
}

#[test]
fn foreground_crops_hold_one_of_the_two_largest_components() {
    // Class 1 in runs of 1, 3 and 2; class 2 in voxels that touch only at an edge.
    let labels = Volume::from_fn([2, 2, 20], |at| match at {
        [0, 0, 0 | 4..=6 | 18..=19] => 1,
        [1, 0, 9] | [1, 1, 10] => 2,
        _ => 0,
    });
    let boxes = foreground_boxes(labels);
    assert_eq!(
        boxes,
        [[[0..1, 0..1, 4..7], [0..1, 0..1, 18..20]], [[1..2, 0..1, 9..10], [1..2, 1..2, 10..11]]]
    );
    let starts = |boxes| {
        std::collections::BTreeSet::from_iter((0..300).map(|seed| {
            choose_region([2, 2, 20], [4, 2, 6], boxes, &mut Seed::new(seed).draws())[2].start
        }))
    };
    assert_eq!((starts(&boxes[..1]), starts(&[])), ([2, 3, 4, 14].into(), (0..14).collect()));
}

#[test]
fn augmentations_come_as_often_as_in_the_reference() {
    let [mut flipped, mut brightened, mut noisy] = [0; 3];
    for seed in 0..3000 {
        let scan = Scan {
            image: Volume { sides: [1, 1, 2], values: vec![0.0, 10.0] },
            labels: Volume { sides: [1, 1, 2], values: vec![0, 1] },
        };
        let Scan { image, labels } = augment(scan, &mut Seed::new(seed).draws());
        let [dark, bright] = [0, 1].map(|label| image.values[usize::from(labels.values[label])]);
        assert!(
            dark.abs() < 0.5 && ((bright - 10.0).abs() < 0.5 || (16.5..23.5).contains(&bright))
        );
        [flipped, brightened, noisy] = [
            flipped + i32::from(labels.values[0]),
            brightened + i32::from(bright > 15.0),
            noisy + i32::from(dark != 0.0),
        ];
    }
    assert!(
        (flipped - 1000).abs() < 80 && (brightened - 300).abs() < 50 && (noisy - 300).abs() < 50
    );
}
