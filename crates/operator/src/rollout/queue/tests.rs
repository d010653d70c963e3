use super::*;

const READY: Ticket =
    Ticket { is_ready: true, is_ignored: false, is_urgent: false, is_first: false, was_tried: false, is_edited: false };

fn name(number: usize) -> Name {
    Name::new("a", &format!("{number:03}"))
}

fn queue_of(batch: Batch, standings: &[Standing]) -> Queue {
    let mut queue = Queue::new(batch, (0..standings.len()).map(name));
    standings.iter().enumerate().for_each(|(number, standing)| drop(queue.hear(&name(number), Some(*standing))));
    queue
}

fn admitted(queue: &Queue) -> Vec<usize> {
    let admitted = queue.standings.iter().filter(|(_, standing)| matches!(standing, Standing::Admitted { .. }));
    admitted.map(|(name, _)| name.name.parse().unwrap()).collect()
}

/// The batches, each in the order of its names, of a roll-out in which every resource that was ready passes.
fn batches(batch: Batch, tickets: &[Ticket]) -> Vec<Vec<usize>> {
    let mut queue = queue_of(batch, &Vec::from_iter(tickets.iter().copied().map(Standing::Waiting)));
    let next = || {
        let batch = admitted(&queue);
        for number in &batch {
            let standing = if tickets[*number].is_telling() { Standing::Proven } else { Standing::Aside };
            queue.hear(&name(*number), Some(standing));
        }
        Some(batch).filter(|batch| !batch.is_empty())
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn one_goes_first_and_then_a_tenth_at_a_time() {
    let sizes = |count| batches(Batch::Percent(10), &vec![READY; count]).iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(sizes(100), [1, 10, 10, 10, 10, 10, 10, 10, 10, 10, 9]);
    assert_eq!(sizes(3), [1, 1, 1]);
}

#[test]
fn the_selected_go_first_the_edited_next_and_the_unhealthy_last() {
    let [sick, edited, first] =
        [Ticket::default(), Ticket { is_edited: true, ..READY }, Ticket { is_first: true, ..READY }];
    let expected: [&[usize]; 3] = [&[4, 5], &[1, 3], &[0, 2]];
    assert_eq!(batches(Batch::Count(2), &[sick, READY, READY, edited, first, first]), expected);
}

#[test]
fn a_resource_that_can_show_nothing_is_no_canary() {
    let [sick_first, ignored, edited] = [
        Ticket { is_first: true, ..Ticket::default() },
        Ticket { is_ignored: true, ..READY },
        Ticket { is_edited: true, ..READY },
    ];
    let expected: [&[usize]; 3] = [&[0], &[3], &[1, 2]];
    assert_eq!(batches(Batch::Count(5), &[sick_first, ignored, edited, READY]), expected);
}

#[test]
fn a_corrected_edition_is_tried_on_those_that_the_bad_one_has_hit() {
    let hit = Standing::Waiting(Ticket { was_tried: true, ..Ticket::default() });
    let first = Standing::Waiting(Ticket { is_first: true, ..READY });
    assert_eq!(admitted(&queue_of(Batch::Count(5), &[first, hit, Standing::Waiting(READY), hit])), [1, 3]);
}

#[test]
fn a_failure_halts_all_but_the_urgent_and_each_that_waits_hears_of_it() {
    let waiting = Standing::Waiting(READY);
    let mut queue = queue_of(Batch::Count(5), &[Standing::Moving, waiting, waiting, waiting]);
    assert_eq!(queue.hear(&name(0), Some(Standing::Failed)), [1, 2, 3].map(name));
    assert_eq!((queue.halted_by(), admitted(&queue)), (Some(&name(0)), vec![]));
    assert_eq!(queue.hear(&name(2), Some(Standing::Waiting(Ticket { is_urgent: true, ..READY }))), [name(2)]);
    queue.hear(&name(2), Some(Standing::Proven));
    queue.hear(&name(0), None);
    assert_eq!((queue.halted_by(), admitted(&queue)), (None, vec![1, 3]));
}

#[test]
fn those_that_wait_are_not_woken_by_each_failure_and_each_recovery() {
    let mut queue = queue_of(Batch::Count(50), &[vec![Standing::Moving; 50], vec![Standing::Waiting(READY)]].concat());
    let mut all_become = |standing| (0..50).map(|it| queue.hear(&name(it), Some(standing)).len()).sum::<usize>();
    assert_eq!([all_become(Standing::Failed), all_become(Standing::Proven)], [1, 2]);
}

#[test]
fn no_order_of_passes_and_restarts_exceeds_a_batch_or_leaves_a_resource_behind() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, size) = (random.usize(1..30), random.usize(1..6));
        let (mut stored, names) = (vec![Standing::Waiting(READY); count], || (0..count).map(name));
        let (mut queue, mut due) = (Queue::new(Batch::Count(size), names()), BTreeSet::from_iter(names()));
        while let Some(next) = random.choice(&due).cloned() {
            due.remove(&next);
            let number: usize = next.name.parse().unwrap();
            stored[number] = match (stored[number], queue.standing(&next)) {
                (Standing::Waiting(_), Some(Standing::Admitted { .. })) => Standing::Moving,
                (Standing::Moving, _) if random.bool() => Standing::Proven,
                (unchanged, _) => unchanged,
            };
            due.extend(queue.hear(&next, Some(stored[number])));
            due.extend((stored[number] == Standing::Moving).then_some(next));
            let moving = stored.iter().filter(|standing| **standing == Standing::Moving).count();
            assert!(moving <= if stored.contains(&Standing::Proven) { size } else { 1 }, "seed {seed}: {stored:?}");
            if random.usize(..4 * count) == 0 {
                (queue, due) = (Queue::new(Batch::Count(size), names()), names().collect());
            }
        }
        assert_eq!(stored, vec![Standing::Proven; count], "seed {seed}");
    }
}
