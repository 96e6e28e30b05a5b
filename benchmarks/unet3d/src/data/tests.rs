//! Tests of data folders, `.npy` files, cropping and augmentation.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use trainmark_nn::Seed;

use super::augment::augment;
use super::crop::{ClassBoxes, choose_region, foreground_boxes};
use super::npy::{self, Npy};
use super::{Dataset, Scan, Survey};
use crate::volume::Volume;

/// Writes a `.npy` file in which every voxel has the same value.
fn write_constant(folder: &Path, name: &str, sides: [usize; 3], value: u8) {
    let mut file = File::create(folder.join(name)).unwrap();
    npy::write(&mut file, &Volume::from_fn(sides, |_| value)).unwrap();
}

#[test]
fn faults_of_a_folder_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let fault = || Dataset::open(folder, 3).and_then(|set| Survey::of(&set)).unwrap_err().cause;

    for name in ["case_00000_x.npy", "case_00000_y.npy", "b_x.npy"] {
        write_constant(folder, name, [2, 3, 4], 1);
    }
    assert!(fault().ends_with("lacks the case case_00001"));

    fs::write(folder.join("evaluation_cases.txt"), "\u{feff}00000\r\n\r\n").unwrap();
    assert!(fault().contains("b_y.npy: No such file"));

    write_constant(folder, "b_y.npy", [2, 4, 3], 1);
    assert!(fault().contains("b_y.npy: it has the shape [2, 4, 3], but its image has [2, 3, 4]"));

    write_constant(folder, "b_y.npy", [2, 3, 4], 3);
    assert!(fault().contains("b_y.npy: it holds the label 3"));

    let with_four_classes = Survey::of(&Dataset::open(folder, 4).unwrap()).unwrap();
    assert_eq!(with_four_classes.train_count, 1);
    assert_eq!(with_four_classes.eval_count, 1);

    File::options().write(true).open(folder.join("b_x.npy")).unwrap().set_len(130).unwrap();
    assert!(fault().contains("b_x.npy: it is cut short"));
}

#[test]
fn a_region_of_a_column_major_big_endian_file_reads_right() {
    let header = "{'descr': '>i2', 'fortran_order': True, 'shape': (1, 2, 3, 4), }\n";
    let mut bytes = b"\x93NUMPY\x01\x00".to_vec();
    bytes.extend((header.len() as u16).to_le_bytes());
    bytes.extend(header.as_bytes());
    for index in 0..24_i16 {
        bytes.extend((-index).to_be_bytes());
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();

    let region = Npy::open(file.path()).unwrap().read([1..2, 0..2, 2..4]).unwrap();
    assert_eq!(region, Volume { sides: [1, 2, 2], values: vec![-13.0, -19.0, -15.0, -21.0] });
}

#[test]
fn foreground_crops_hold_one_of_the_two_largest_components() {
    // Class 1 is in runs of 1, 3 and 2 voxels. Class 2 is in two voxels that touch only at an edge.
    let case_sides = [2, 2, 20];
    let labels = Volume::from_fn(case_sides, |position| match position {
        [0, 0, 0 | 4..=6 | 18..=19] => 1,
        [1, 0, 9] | [1, 1, 10] => 2,
        _ => 0,
    });
    let boxes = foreground_boxes(labels);
    let of_class_1 = [[0..1, 0..1, 4..7], [0..1, 0..1, 18..20]];
    let of_class_2 = [[1..2, 0..1, 9..10], [1..2, 1..2, 10..11]];
    assert_eq!(boxes, [of_class_1, of_class_2]);

    let starts_along_x = |boxes: &[ClassBoxes]| {
        let mut starts = BTreeSet::new();
        for seed in 0..300 {
            let [_, _, x] =
                choose_region(case_sides, [4, 2, 6], boxes, &mut Seed::new(seed).draws());
            starts.insert(x.start);
        }
        starts
    };
    assert_eq!(starts_along_x(&boxes[..1]), BTreeSet::from([2, 3, 4, 14]));
    assert_eq!(starts_along_x(&[]), (0..14).collect());
}

#[test]
fn augmentations_come_as_often_as_in_the_reference() {
    let mut flipped: u32 = 0;
    let mut brightened: u32 = 0;
    let mut noisy: u32 = 0;
    for seed in 0..3000 {
        // A dark voxel labelled 0, and a bright one labelled 1.
        let scan = Scan {
            image: Volume { sides: [1, 1, 2], values: vec![0.0, 10.0] },
            labels: Volume { sides: [1, 1, 2], values: vec![0, 1] },
        };
        let Scan { image, labels } = augment(scan, &mut Seed::new(seed).draws());
        let intensity_of = |label: u8| {
            let index = labels.values.iter().position(|&found| found == label).unwrap();
            image.values[index]
        };
        let dark = intensity_of(0);
        let bright = intensity_of(1);
        assert!(dark.abs() < 0.5);
        assert!((bright - 10.0).abs() < 0.5 || (16.5..23.5).contains(&bright));

        flipped += u32::from(labels.values[0] == 1);
        brightened += u32::from(bright > 15.0);
        noisy += u32::from(dark != 0.0);
    }
    assert!(flipped.abs_diff(1000) < 80);
    assert!(brightened.abs_diff(300) < 50);
    assert!(noisy.abs_diff(300) < 50);
}

#[test]
fn equal_leaked_and_missing_cases_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let write_cases = |values: [u8; 3]| {
        for (number, value) in [0, 1, 3].into_iter().zip(values) {
            write_constant(folder, &format!("case_0000{number}_x.npy"), [2, 2, 2], value);
            write_constant(folder, &format!("case_0000{number}_y.npy"), [2, 2, 2], 1);
        }
        super::verify(folder, &|_, _, _| {})
    };
    fs::write(folder.join("evaluation_cases.txt"), "3").unwrap();
    let summary = write_cases([1, 2, 3]).unwrap();
    assert!(
        summary.contains(
            "207 of KiTS19's 210 cases are missing, starting with case_00002, case_00004"
        )
    );
    assert!(write_cases([1, 1, 3]).unwrap_err().cause.contains("these files are equal"));
    assert!(write_cases([1, 2, 2]).unwrap_err().cause.contains("case_00001_x.npy equals"));
}
