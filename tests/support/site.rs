//! A web server that notes who comes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Site {
    pub address: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    pub fn start() -> Self {
        Self::at("127.0.0.1:0")
    }

    /// Answers every request with `hello`, and then the request's own body.
    pub fn at(address: &str) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let site = Self { address: listener.local_addr().unwrap(), heads: Arc::default() };
        let heads = Arc::clone(&site.heads);
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let heads = Arc::clone(&heads);
                std::thread::spawn(move || serve(&connection, &heads));
            }
        });
        site
    }

    /// The first line and the headers of each request so far, in lower case.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }

    /// The method and the target of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.heads().iter().map(|head| head.split(" http/1.").next().unwrap().to_owned()).collect()
    }
}

fn serve(mut connection: &TcpStream, heads: &Mutex<Vec<String>>) -> std::io::Result<()> {
    let mut reader = BufReader::new(connection);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let head = head.to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        heads.lock().unwrap().push(head);
        write!(connection, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\nhello", body.len() + 5)?;
        connection.write_all(&body)?;
    }
}
