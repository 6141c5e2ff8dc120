//! The dependencies between nodes, each known by its index, and the plan order that follows from them.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};

#[derive(Debug, Clone, Default)]
pub struct Graph {
    pub dependencies: Vec<Vec<usize>>,
    pub dependents: Vec<Vec<usize>>,
    index: HashMap<String, usize>,
}

impl Graph {
    /// Takes each node's id and `depends_on`. Names that are not nodes are left out.
    pub fn new<'a, Name: Borrow<str> + 'a>(nodes: impl Iterator<Item = (&'a str, &'a [Name])> + Clone) -> Self {
        let index: HashMap<_, _> = nodes.clone().enumerate().map(|(at, (id, _))| (id.to_owned(), at)).collect();
        let dependencies: Vec<Vec<usize>> = nodes
            .map(|(_, names)| names.iter().filter_map(|name| index.get(name.borrow()).copied()).collect())
            .collect();
        let mut dependents = vec![Vec::new(); dependencies.len()];
        for (node, needs) in dependencies.iter().enumerate() {
            for need in needs {
                dependents[*need].push(node);
            }
        }
        Self { dependencies, dependents, index }
    }

    pub fn index_of(&self, id: &str) -> Option<usize> {
        self.index.get(id).copied()
    }

    /// Sorts the nodes so that each comes after its dependencies, with ties in the order written. If that cannot be
    /// done, the error lists the nodes of one cycle.
    pub fn order(&self) -> Result<Vec<usize>, Vec<usize>> {
        let mut unmet: Vec<usize> = self.dependencies.iter().map(Vec::len).collect();
        let mut ready: BTreeSet<usize> = (0..unmet.len()).filter(|node| unmet[*node] == 0).collect();
        let mut order = Vec::with_capacity(unmet.len());
        while let Some(node) = ready.pop_first() {
            order.push(node);
            for &dependent in &self.dependents[node] {
                unmet[dependent] -= 1;
                if unmet[dependent] == 0 {
                    ready.insert(dependent);
                }
            }
        }
        if order.len() == unmet.len() {
            return Ok(order);
        }
        // Every stuck node waits for another stuck node, so following them must lead back to one.
        let (mut path, mut visited) = (Vec::new(), HashMap::new());
        let mut next = (0..unmet.len()).find(|node| unmet[*node] > 0);
        while let Some(node) = next {
            if let Some(start) = visited.insert(node, path.len()) {
                return Err(path.split_off(start));
            }
            path.push(node);
            next = self.dependencies[node].iter().copied().find(|need| unmet[*need] > 0);
        }
        Err(path)
    }
}
