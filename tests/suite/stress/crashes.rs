//! Servers that share the audit logs, killed in the middle of their changes.

use std::time::{Duration, Instant};

use super::dice::Dice;
use super::marks::{API_TOOLS, SSH_TOOLS, Witness, marked};
use crate::support::stage::Stage;

const CHANGES_PER_SERVER: usize = 8;

#[test]
fn every_change_that_arrived_is_on_record() {
    crashes(9);
}

pub fn crashes(rounds: usize) {
    let stage = Stage::new();
    let witness = Witness::new(&stage);
    let (mut dice, mut asked, mut kills) = (Dice::new("kills"), 0, 0);
    for round in 0..rounds {
        let servers: Vec<_> = (0..=round % 3).map(|_| stage.start(&[])).collect();
        let arrived = witness.writes().len();
        for turn in 0..CHANGES_PER_SERVER {
            for server in &servers {
                let tool = dice.pick(if turn % 4 == 0 {
                    &SSH_TOOLS
                } else {
                    &API_TOOLS
                });
                asked += 1;
                server.begin(tool, marked(tool, asked));
            }
        }
        // Counted from the first writes, so that the kills fall among the changes on any machine.
        let (awaited, began) = (arrived + 1 + dice.below(3), Instant::now());
        while witness.writes().len() < awaited {
            assert!(
                began.elapsed() < Duration::from_secs(90),
                "no write arrived"
            );
            std::thread::sleep(Duration::from_micros(200));
        }
        for mut server in servers {
            let scale = dice.pick(&[100, 3000, 40_000]);
            std::thread::sleep(Duration::from_micros(dice.below(scale) as u64));
            server.process.kill().unwrap();
            kills += 1;
        }
        witness.tidy();
    }

    // No dead server has left a lock behind, or an end that cannot be continued.
    let survivor = stage.start(&[]);
    for tool in ["backup_job", "host_exec", "vm_exec"] {
        asked += 1;
        survivor.call(tool, marked(tool, asked)).ok(&[]);
    }
    let made = witness.check(&survivor).len();
    println!("{kills} kills; {made} of {asked} changes arrived, each on record");
}
